# Table 3 (ADE20k): the F1 of feedback on the base predictions. Intrinsic feedback takes a round to show.
seeds: [0, 1, 2]
common: {method: paper}
configurations:
  intrinsic: {feedback: intrinsic, rounds: 1}
  circle: {feedback: verifier, verifier_view: circle, rounds: 0}
  crop: {feedback: verifier, verifier_view: crop, rounds: 0}
  circle+crop: {feedback: verifier, verifier_view: circle-crop, rounds: 0}
