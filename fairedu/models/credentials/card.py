"""What the model card says of every model of this kind."""

INTENDED_USE = (
    "To suggest which credentials of one taxonomy a narrative gives evidence for, so that an assessor can confirm or "
    "overrule each suggestion. The texts should be like those it learned from in language, length and purpose."
)
LIMITS = [
    "It learned from past labels and repeats their mistakes. Its gaps are measured against those same labels, so a "
    "bias in the labelling itself does not show in them.",
    "It reads what a text says, not whether that is true, and a writer who knows the right words can steer it. A "
    "credential that it does not suggest is no evidence that the writer lacks the skill.",
    "Leaves with few examples are seldom suggested. The figures pool all leaves, so they mostly describe the common "
    "ones, and can hide a gap in a single leaf.",
    "A debiased model that is blind reads no attribute, but it does guess the writer's groups from the wording and "
    "moves its thresholds by that guess. Check that this is allowed where you use it.",
]
