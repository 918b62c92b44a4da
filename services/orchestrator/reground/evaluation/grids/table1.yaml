# Table 1 of the self-correction paper (ADE20k): one round of oracle feedback, as plain text. Round 0 is the base.
seeds: [0, 1, 2]
common: {method: paper, feedback_as: plain, rounds: 1}
configurations:
  binary: {feedback: oracle}
  class-label: {feedback: oracle-label}
