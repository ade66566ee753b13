"""What the model card says of every model of this kind."""

INTENDED_USE = (
    "To help staff decide whom to offer support, by flagging enrolments that look likely to end in failure or "
    "withdrawal. It is for courses like those it learnt from, with records taken on the same day of the course."
)
LIMITS = [
    "It must not decide admission, marks, funding or sanctions. A flag is a reason to talk to a student.",
    "Gaps were measured for the named attributes, one at a time, on the test students. They can be wider in "
    "small groups, in combinations of groups, and in a later cohort.",
    "A blind model reads none of the attributes named in data.protected. It does read the other traits, which for "
    "OULAD include disability and region. Some are related to the protected ones, and a high preference for fairness "
    "uses that relation to narrow gaps.",
    "The score ranks students and is cut at 0.5. Fairness and class balancing both shift it, so it is not a "
    "calibrated chance.",
    "An explanation says what moved the model's score, not what would help the student. It can name only what is "
    "on record: work that was never handed in raises the score without appearing in it.",
]
