# Table 2 (ADE20k): ways to put one round of binary oracle feedback. All but `plain` have the guiding sentence.
seeds: [0, 1, 2]
common: {method: paper, feedback: oracle, rounds: 1}
configurations:
  plain: {feedback_as: plain}
  guided: {feedback_as: guided}
  guided+som: {feedback_as: som}
  guided+circle: {feedback_as: circle}
