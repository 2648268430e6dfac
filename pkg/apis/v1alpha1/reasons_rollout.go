package v1alpha1

// Reasons about what a cluster has been granted.
const (
	ReasonStandIn              = "StandIn"
	ReasonCatchingUp           = "CatchingUp"
	ReasonRollingBack          = "RollingBack"
	ReasonCountingNodes        = "CountingNodes"
	ReasonCoverageLossHeld     = "CoverageLossHeld"
	ReasonUnknownRevision      = "UnknownRevision"
	ReasonNamespaceTerminating = "NamespaceTerminating"
)

// Reasons about staged Secrets.
const (
	ReasonBaseWithdrawn      = "BaseWithdrawn"
	ReasonSecretSnapshotLost = "SecretSnapshotLost"
)
