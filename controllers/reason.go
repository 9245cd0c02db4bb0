package controllers

import "github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"

// Reasons that the controller finds itself, beside the planner's. docs/conditions.md explains each.
const (
	reasonClusterTaken      plan.Reason = "ClusterTaken"
	reasonInvalidCA         plan.Reason = "InvalidCA"
	reasonRecordUnreadable  plan.Reason = "RecordUnreadable"
	reasonUnreadable        plan.Reason = "Unreadable"
	reasonTemplateUnusable  plan.Reason = "TemplateUnusable"
	reasonInvalidSpec       plan.Reason = "InvalidSpec"
	reasonInvalidAnnotation plan.Reason = "InvalidAnnotation"
	reasonFieldIgnored      plan.Reason = "FieldIgnored"
	reasonHostWarning       plan.Reason = "HostWarning"

	reasonInUse       plan.Reason = "InUse"
	reasonReadyToMove plan.Reason = "ReadyToMove"
	reasonTakenOver   plan.Reason = "TakenOver"
	reasonValid       plan.Reason = "Valid"
	reasonNotReady    plan.Reason = "NotReady"
	reasonProvisioned plan.Reason = "Provisioned"
	reasonInstalling  plan.Reason = "Installing"
	reasonInstalled   plan.Reason = "Installed"
)
