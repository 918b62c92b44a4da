# Table 4 (ADE20k): accuracy by round. For the rows of hosted models, add --method paper-som --rounds 3.
seeds: [0, 1, 2]
common: {method: paper}
configurations:
  intrinsic: {feedback: intrinsic, rounds: 3}
  verifier: {feedback: verifier}
  oracle: {feedback: oracle}
