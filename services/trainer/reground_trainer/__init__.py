"""The trainer: paraphrases and SelfEQ tuning."""
