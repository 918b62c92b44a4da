"""From captions to pairs of equivalent phrases, which SelfEQ trains on."""
