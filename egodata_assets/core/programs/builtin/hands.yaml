# First-person video with the keypoints of both hands. All else is as in `ego`.
extends: ego
predicts: [future frames, hands]  # which rest on later frames, so no policy observes them
may_be_estimated: [hands, eyegaze, handtracking, vio, vio_high_frequency]

hands:
  sources: [device, table, estimator]  # best first; a person's labels win over all of them
  min_share: 0.3  # of an episode's steps, with a hand in view; 0 holds nothing
