# The sources of feedback, from a base that a small model can read: the cut-out, with the paper's sampling.
seeds: [0]
common: {method: paper, base: cutout, feedback_as: guided, max_tokens: 8, rounds: 3}
configurations:
  intrinsic: {feedback: intrinsic}
  verifier: {feedback: verifier}
  oracle: {feedback: oracle}
  oracle-label: {feedback: oracle-label}
