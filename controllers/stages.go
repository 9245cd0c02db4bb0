package controllers

import (
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/action"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/editor"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/restore"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/status"
)

func (r *Reconciler) reader() inventory.Reader {
	return inventory.Reader{
		Cache: r.Client, Live: r.APIReader, Mapper: r.Client.RESTMapper(),
		Indexed: r.indexed, WatchFilter: r.WatchFilterValue, Manager: r.ManagerName, SawControlPlane: r.startWatch,
	}
}

func (r *Reconciler) editor(state *clusterState) editor.Editor {
	return editor.Editor{Client: r.Client, Reader: r.reader(), Freshness: &state.freshness}
}

func (r *Reconciler) events(objects *inventory.Objects) status.Events {
	return status.Events{Recorder: r.Recorder, Objects: objects}
}

func (r *Reconciler) executor(seen *observation, state *clusterState) *action.Executor {
	e, events := r.editor(state), r.events(seen.objects)
	return &action.Executor{
		Objects: seen.objects, Probes: seen.probes, View: &seen.view,
		Editor: e, Keyring: seen.keyring, Connections: state.connections, Events: events,
		Restorer: restore.Restorer{
			Objects: seen.objects, Editor: e, Keyring: seen.keyring, Events: events, Stores: r.Stores, Transfer: &state.transfer,
		},
		Backoffs: &state.backoffs, Comparer: &state.comparer, Template: &state.prerequisites.Template,
	}
}
