package clusters

// Namespace returns the host's namespace that holds the registrations.
func (r *Registry) Namespace() string { return r.opts.Namespace }
