// Package seed reads and writes the seed cluster. Every read is live: nothing is cached.
package seed

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"trowel.test/go/client"
	"trowel.test/go/internal/budget"
	"trowel.test/go/trowelv1"
)

const (
	pageSize       = 500
	requestTimeout = 30 * time.Second
	// maxRequests: more would only queue in the API server, and there the Leases would queue behind them.
	maxRequests = 32
)

// Object is untyped, so that no field is dropped on its way to the service.
type Object = unstructured.Unstructured

// Place is an object's address. The namespace is empty for a cluster-scoped kind.
type Place struct {
	APIVersion, Kind, Namespace, Name string
}

// PlaceOf returns an object's address.
func PlaceOf(object *Object) Place {
	return Place{object.GetAPIVersion(), object.GetKind(), object.GetNamespace(), object.GetName()}
}

// Stub is an object with nothing but this address.
func (p Place) Stub() *Object {
	object := &Object{Object: map[string]any{"apiVersion": p.APIVersion, "kind": p.Kind}}
	object.SetNamespace(p.Namespace)
	object.SetName(p.Name)
	return object
}

// Seed is a client, and the log of whatever it is working for.
type Seed struct {
	api          kube.Client
	requestSlots *semaphore.Weighted
	Log          *slog.Logger
}

// Of has the cluster's rights, but not its client, which would start to cache all that it reads.
func Of(c cluster.Cluster) (Seed, error) {
	httpClient := *c.GetHTTPClient()
	httpClient.Transport = measuring{cmp.Or(httpClient.Transport, http.DefaultTransport)}
	api, err := kube.New(c.GetConfig(), kube.Options{HTTPClient: &httpClient, Mapper: c.GetRESTMapper()})
	if err != nil {
		return Seed{}, err
	}
	return Seed{kube.WithFieldOwner(api, "trowel"), semaphore.NewWeighted(maxRequests), slog.New(slog.DiscardHandler)}, nil
}

// Logging returns the same seed with another log.
func (s Seed) Logging(log *slog.Logger) Seed {
	s.Log = log
	return s
}

// Get returns nil if there is no such object.
func (s Seed) Get(ctx context.Context, place Place) (*Object, error) {
	return s.read(ctx, place, false)
}

func (s Seed) read(ctx context.Context, place Place, metadataOnly bool) (*Object, error) {
	// A name from a spec is anybody's text.
	if place.Name == "" || len(rest.IsValidPathSegmentName(place.Name)) > 0 {
		return nil, nil
	}
	var into kube.Object = place.Stub()
	if metadataOnly {
		into = &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: place.APIVersion, Kind: place.Kind}}
	}
	err := s.send(ctx, "read", place, func(ctx context.Context) error {
		return s.api.Get(ctx, kube.ObjectKey{Namespace: place.Namespace, Name: place.Name}, into)
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return tidy(place, into)
}

func (s Seed) query(ctx context.Context, query *trowelv1.Query) ([]map[string]any, error) {
	place := Place{query.GetApiVersion(), query.GetKind(), query.GetNamespace(), query.GetName()}
	if place.Name == "" {
		return s.list(ctx, place, query)
	}
	object, err := s.read(ctx, place, query.GetMetadataOnly())
	if object == nil {
		return nil, err
	}
	return []map[string]any{object.Object}, nil
}

// list reads in pages, and cuts each down at once: thousands of whole Machines would not fit in memory.
func (s Seed) list(ctx context.Context, place Place, query *trowelv1.Query) (found []map[string]any, err error) {
	selector, err := labels.ValidatedSelectorFromSet(query.GetLabels())
	if err != nil {
		return nil, nil // No object can have such a label.
	}
	kind := schema.FromAPIVersionAndKind(place.APIVersion, place.Kind+"List")
	options := &kube.ListOptions{Namespace: place.Namespace, LabelSelector: selector, Limit: pageSize}
	for {
		var page kube.ObjectList = &unstructured.UnstructuredList{}
		if query.GetMetadataOnly() {
			page = &metav1.PartialObjectMetadataList{}
		}
		page.GetObjectKind().SetGroupVersionKind(kind)
		err := s.send(ctx, "list", place, func(ctx context.Context) error { return s.api.List(ctx, page, options) })
		if err != nil {
			return nil, err
		}
		err = meta.EachListItem(page, func(item runtime.Object) error {
			object, err := tidy(place, item)
			if err == nil {
				found = append(found, client.Trim(query, object.Object))
			}
			return err
		})
		if options.Continue = page.GetContinue(); err != nil || options.Continue == "" {
			return found, err
		}
	}
}

// tidy names the kind, which bare metadata do not, and drops the managed fields.
func tidy(place Place, read runtime.Object) (*Object, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(read)
	if err != nil {
		return nil, err
	}
	object := &Object{Object: fields}
	object.SetAPIVersion(place.APIVersion)
	object.SetKind(place.Kind)
	object.SetManagedFields(nil)
	return object, nil
}

func (s Seed) send(ctx context.Context, verb string, place Place, request func(context.Context) error) error {
	attempt := strings.TrimSpace(verb + " " + place.Kind + " " + place.Name)
	for {
		err := s.sendOnce(ctx, attempt, request)
		needed, mustWait := errors.AsType[noRoom](err)
		if !mustWait {
			return err
		}
		// The wait holds neither the reply nor a request slot, so it delays no other run.
		if err := budget.ShareOf(ctx).Keep(ctx, needed.purpose, needed.bytes); err != nil {
			return &Error{attempt, err}
		}
	}
}

func (s Seed) sendOnce(ctx context.Context, attempt string, request func(context.Context) error) error {
	if err := s.requestSlots.Acquire(ctx, 1); err != nil {
		return &Error{attempt, err}
	}
	defer s.requestSlots.Release(1)
	s.Log.Debug("seed request: " + attempt)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := request(ctx); err != nil {
		return &Error{attempt, err}
	}
	return nil
}
