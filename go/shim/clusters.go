package shim

import (
	"context"
	"math"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
)

var clusterResource = schema.GroupVersionResource{
	Group: "extensions.gardener.cloud", Version: "v1alpha1", Resource: "clusters",
}

// clusterListener is told of each Cluster that is listed or changes. It stands in for a reflector's store, and keeps
// nothing. A Cluster's name is the namespace of its objects.
type clusterListener func(namespace string, generation int64)

// watchClusters reads only metadata, until the context ends. It is not the manager's watch, since that one would
// cache them, and would stop all work for a shim that lacks the right to it.
func watchClusters(ctx context.Context, api metadata.Interface, notify clusterListener) {
	clusters := api.Resource(clusterResource)
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return clusters.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return clusters.Watch(ctx, options)
		},
	}
	options := cache.ReflectorOptions{Name: "Clusters", TypeDescription: "Cluster"}
	cache.NewReflectorWithOptions(source, &metav1.PartialObjectMetadata{}, notify, options).RunWithContext(ctx)
}

func (notify clusterListener) Add(cluster any) error { return notify.Update(cluster) }
func (notify clusterListener) Resync() error         { return nil }

func (notify clusterListener) Update(cluster any) error {
	object, err := meta.Accessor(cluster)
	if err == nil {
		notify(object.GetName(), object.GetGeneration())
	}
	return err
}

// Delete counts as later than any generation.
func (notify clusterListener) Delete(cluster any) error {
	object, err := meta.Accessor(cluster)
	if err == nil {
		notify(object.GetName(), math.MaxInt64)
	}
	return err
}

func (notify clusterListener) Replace(clusters []any, _ string) error {
	for _, cluster := range clusters {
		if err := notify.Update(cluster); err != nil {
			return err
		}
	}
	return nil
}
