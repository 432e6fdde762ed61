// Package policy decides what the service may read and write through a Gardener shim. Whatever no rule of
// gardener.yaml allows is denied; otherwise the service would hold the shim's rights over the whole seed.
//
// It makes no request. Judge every change of a list before making the first.
package policy

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"trowel.test/go/trowelv1"
)

// Call is one operation on one object.
type Call struct {
	// Actuator is Infrastructure or Worker.
	Actuator string
	// Operation is reconcile, restore, delete or migrate.
	Operation string
	// Object is the Infrastructure or the Worker, and Cluster is Gardener's Cluster, both as decoded JSON.
	Object, Cluster map[string]any
}

// Policy holds the rules for one call.
type Policy struct {
	grants []grant
}

// grant is a rule for one kind, with its variables filled in.
type grant struct {
	apiVersion, kind, namespace string
	// At most one is set. With neither, it covers any object.
	name   *string
	labels map[string]string

	allow     []verb
	variables variables
}

// For returns the policy for a call.
func For(call Call) *Policy {
	namespace := text(call.Object, "metadata", "namespace")
	if namespace == "" {
		// A list without a namespace is one of all namespaces.
		return &Policy{}
	}
	secretNamespace := cmp.Or(text(call.Object, "spec", "secretRef", "namespace"), namespace)
	shoot := at(call.Cluster, "spec", "shoot")
	forced, _ := strconv.ParseBool(text(shoot, "metadata", "annotations", "confirmation.gardener.cloud/force-deletion"))
	matches := func(w when) bool {
		return agrees(w.Actuator, call.Actuator) &&
			agrees(w.Type, text(call.Object, "spec", "type")) &&
			(w.Operations == nil || slices.Contains(w.Operations, call.Operation)) &&
			agrees(w.Forced, forced) &&
			agrees(w.Hibernating, at(shoot, "spec", "hibernation", "enabled") == true) &&
			agrees(w.LocalSecret, secretNamespace == namespace)
	}
	ofCall := variables{
		"<namespace>", namespace,
		"<name>", text(call.Object, "metadata", "name"),
		"<secret.namespace>", secretNamespace,
		"<secret.name>", text(call.Object, "spec", "secretRef", "name"),
		"<cluster>", cmp.Or(text(shoot, "status", "technicalID"), namespace),
	}
	var ofPools []variables
	pools, _ := at(call.Object, "spec", "pools").([]any)
	for _, pool := range pools {
		ref := at(pool, "userDataSecretRef")
		ofPools = append(ofPools, ofCall.with("<userData.name>", text(ref, "name"), "<userData.key>", text(ref, "key")))
	}

	policy := &Policy{}
	for _, section := range gardener().Sections {
		if !slices.ContainsFunc(section.When, matches) {
			continue
		}
		for _, rule := range section.Rules {
			each := []variables{ofCall}
			if rule.PerPool {
				each = ofPools
			}
			for _, variables := range each {
				policy.add(rule, namespace, variables)
			}
		}
	}
	return policy
}

func agrees[T comparable](stated *T, actual T) bool {
	return stated == nil || *stated == actual
}

func (p *Policy) add(r rule, namespace string, v variables) {
	g := grant{namespace: namespace, allow: r.Allow, variables: v}
	switch {
	case r.Objects.Named != nil:
		g.name = new(v.expand(*r.Objects.Named))
	case r.Objects.ClusterScoped != nil:
		g.namespace, g.name = "", new(v.expand(*r.Objects.ClusterScoped))
	case r.Objects.Labelled != nil:
		g.labels = map[string]string{}
		for key, value := range r.Objects.Labelled {
			g.labels[key] = v.expand(value)
		}
	case !r.Objects.Any:
		return
	}
	for _, kind := range gardener().kinds(r.Kinds) {
		g.apiVersion, g.kind = kind.APIVersion, kind.Kind
		p.grants = append(p.grants, g)
	}
}

// Read returns nil if the query may be run. The caller must send no more than the query's `metadata_only` and
// `keys` ask for, because the verdict rests on them.
func (p *Policy) Read(query *trowelv1.Query) error {
	name, keys := query.GetName(), query.GetKeys()
	for _, g := range p.about(ref{query.GetApiVersion(), query.GetKind(), query.GetNamespace(), name}) {
		if (g.name != nil && name == "") || (g.labels != nil && (name != "" || !maps.Equal(g.labels, query.GetLabels()))) {
			continue
		}
		for _, v := range g.allow {
			isForeign := func(key string) bool {
				return !slices.ContainsFunc(v.ReadKeys, func(own string) bool { return g.variables.expand(own) == key })
			}
			if v.Read || (v.ReadMetadata && query.GetMetadataOnly()) ||
				(len(keys) > 0 && !slices.ContainsFunc(keys, isForeign)) {
				return nil
			}
		}
	}
	return denied("read " + query.GetKind() + " " + query.GetNamespace() + "/" + name)
}

// A name is anybody's text, and must not become a path or a query.
var plainName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]*$`)

// Target checks that some rule could be about the change's object, and returns what to pass to Write. If that
// is nil, pass the live object, of which the metadata are enough.
func (p *Policy) Target(change *trowelv1.Change) (judged map[string]any, err error) {
	target := targetOf(change)
	grants := p.about(target)
	switch {
	case len(grants) == 0 || !plainName.MatchString(target.name):
		return nil, deniedChange(change)
	case change.GetCreate() != nil:
		if object := created(change.GetCreate()); refOf(object) == target {
			return object, nil
		}
		return nil, deniedChange(change)
	case grants[0].name == nil && grants[0].labels == nil:
		metadata := map[string]any{"namespace": target.namespace, "name": target.name}
		return map[string]any{"apiVersion": target.apiVersion, "kind": target.kind, "metadata": metadata}, nil
	}
	return nil, nil
}

// Write judges a change that Target has passed, and returns the write to make in its place.
func (p *Policy) Write(change *trowelv1.Change, object map[string]any) (Write, error) {
	target, given := targetOf(change), refOf(object)
	if given.namespace != target.namespace || given.name != target.name {
		return Write{}, deniedChange(change)
	}
	for _, g := range p.about(target) {
		if !hasLabels(object, g.labels) {
			continue
		}
		for _, v := range g.allow {
			if write, ok := v.admit(change, object, g.variables); ok {
				return write, nil
			}
		}
	}
	return Write{}, deniedChange(change)
}

// about returns the grants that cover the object, its labels aside.
func (p *Policy) about(object ref) []grant {
	return slices.DeleteFunc(slices.Clone(p.grants), func(g grant) bool {
		return g.apiVersion != object.apiVersion || g.kind != object.kind || g.namespace != object.namespace ||
			!agrees(g.name, object.name)
	})
}

func hasLabels(object map[string]any, labels map[string]string) bool {
	for key, value := range labels {
		if at(object, "metadata", "labels", key) != value {
			return false
		}
	}
	return true
}
