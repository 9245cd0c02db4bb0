package plan

// NewNotice is for the faults that are found outside the planner, and that it reports.
func NewNotice(reason Reason, message string) Notice { return because(reason, message) }
