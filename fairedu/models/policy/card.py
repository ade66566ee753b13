"""What the model card says of every model of this kind."""

INTENDED_USE = (
    "To suggest which support to offer a student, for an instructor to accept or overrule, among students like those "
    "in the log that the rule was learnt from."
)
LIMITS = [
    "The gain is causal only if the log records everything that drove both the choice of support and the outcome.",
    "Similar gains across groups can also come from helping fewer students, so read each group's gain beside the gap. "
    "The rule may withhold useful support from some students to keep that gap small.",
    "Its worst case covers small shifts in who enrols, not changes in how support works.",
    "Following it without exploration leaves a log that cannot be audited.",
]
