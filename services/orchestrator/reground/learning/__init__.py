"""What is learnt from people's labels: a classifier, the order of review and a proof of precision."""
