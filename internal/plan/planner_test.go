package plan

func analyze(v *View) *cluster { return &new(Planner).Analyze(v).cluster }
