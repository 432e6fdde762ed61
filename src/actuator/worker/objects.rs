//! The objects in a Worker's namespace: the queries for them, and what the caller has sent, decoded once.

use std::{collections::HashMap, ops::Deref};

use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde_json::Value;
use trowel_api::{
    json::{self, FieldError, text_at},
    names,
    v1::{Query, Secret},
};
use trowel_gardener::machine::{
    self, CLASS_LABEL, CONTROLLER, CONTROLLER_POD_LABEL, ControllerDeployment, Machine, MachineClass,
    MachineDeployment, MachineSet, PartialObject,
};

use super::quirks::Quirks;
use crate::call::GardenerCall;

/// What a call may ask for. Each query has only the fields that are read.
#[derive(Clone, Copy, PartialEq)]
pub enum MachineQuery {
    Deployments,
    Sets,
    /// Only their metadata.
    Machines,
    Classes,
    ClassSecrets,
    /// MCM's Deployment.
    Controller,
    ControllerPods,
    Credentials,
    CredentialsMetadata,
}

/// An object in the seed. Decisions go by its typed fields. Patches are computed against `raw`, so that the fields
/// which Trowel does not know survive.
pub struct Live<'a, T> {
    fields: T,
    pub raw: &'a Value,
}

pub type LiveDeployment<'a> = Live<'a, MachineDeployment>;
pub type LiveSet<'a> = Live<'a, MachineSet>;

/// The objects of one kind, in the caller's order.
pub struct List<'a, T> {
    items: Vec<Live<'a, T>>,
    index_by_name: HashMap<&'a str, usize>,
}

/// A list is empty until the caller has run its query, so call `WorkerContext::need` before reading one.
pub struct MachineObjects<'a> {
    queries: Queries<'a>,
    pub namespace: &'a str,
    pub deployments: List<'a, MachineDeployment>,
    pub sets: List<'a, MachineSet>,
    /// Indices into `sets`.
    sets_by_deployment: HashMap<String, Vec<usize>>,
    pub machines: List<'a, Machine>,
    pub classes: List<'a, MachineClass>,
    /// Without their values.
    pub class_secrets: List<'a, PartialObject>,
    pub controller: Option<Live<'a, ControllerDeployment>>,
    pub controller_pods: List<'a, PartialObject>,
    pub credentials_metadata: Option<Live<'a, PartialObject>>,
}

#[derive(Clone, Copy)]
struct Queries<'a> {
    call: &'a GardenerCall,
    quirks: &'static Quirks,
}

impl<'a> MachineObjects<'a> {
    pub(super) fn decode(call: &'a GardenerCall, quirks: &'static Quirks) -> Result<Self, FieldError> {
        let queries = Queries { call, quirks };
        let sets: List<'_, MachineSet> = queries.decode(MachineQuery::Sets)?;
        let owners = sets.iter().enumerate().map(|(index, set)| (set.metadata.deployment().to_owned(), index));
        Ok(Self {
            queries,
            sets_by_deployment: owners.into_group_map(),
            namespace: &call.subject.metadata.namespace,
            deployments: queries.decode(MachineQuery::Deployments)?,
            sets,
            machines: queries.decode(MachineQuery::Machines)?,
            classes: queries.decode(MachineQuery::Classes)?,
            class_secrets: queries.decode(MachineQuery::ClassSecrets)?,
            controller: queries.decode(MachineQuery::Controller)?.items.pop(),
            controller_pods: queries.decode(MachineQuery::ControllerPods)?,
            credentials_metadata: queries.decode(MachineQuery::CredentialsMetadata)?.items.pop(),
        })
    }

    pub(super) fn quirks(&self) -> &'static Quirks {
        self.queries.quirks
    }

    pub fn query(&self, which: MachineQuery) -> Query {
        self.queries.one(which)
    }

    /// Unlike [`Self::query`], it also finds the class Secrets that have only the provider's own label.
    pub fn queries(&self, list: &[MachineQuery]) -> Vec<Query> {
        self.queries.several(list)
    }

    /// The query for all objects of a kind in the Worker's namespace.
    pub fn all(&self, api_version: &str, kind: &str) -> Query {
        Query::all(api_version, kind, self.namespace)
    }

    /// Any Secret in the namespace, with its values.
    pub fn secret(&self, name: &str) -> Option<&'a Secret> {
        self.queries.call.observed.secret(&Query::core("Secret", self.namespace, name))
    }

    /// The same Secret as an object without its values, which a change can name.
    pub fn secret_object(&self, name: &str) -> Option<&'a Value> {
        self.queries.call.observed.find(&Query::core("Secret", self.namespace, name)).pop()
    }

    pub fn credentials(&self) -> Option<&'a Secret> {
        self.queries.call.observed.secret(&self.query(MachineQuery::Credentials))
    }

    pub fn sets_of(&self, deployment: &str) -> Vec<&LiveSet<'a>> {
        self.sets_by_deployment.get(deployment).into_iter().flatten().map(|index| &self.sets[*index]).collect()
    }

    /// The number of machines in a deployment's sets whose class is not this one.
    pub fn machines_of_other_classes(&self, deployment: &str, class: &str) -> u32 {
        let old_sets = self.sets_of(deployment).into_iter().filter(|set| set.class() != class);
        old_sets.map(|set| set.status.replicas).fold(0, u32::saturating_add)
    }

    /// How many of a deployment's machines have yet to move to its class.
    pub fn outdated_machines(&self, deployment: &MachineDeployment) -> u32 {
        if self.sets_of(deployment.name()).is_empty() {
            return deployment.status.replicas.saturating_sub(deployment.status.updated_replicas);
        }
        // The sets are right even before MCM has updated the deployment's counts.
        self.machines_of_other_classes(deployment.name(), deployment.class())
    }

    pub fn controller_runs(&self) -> bool {
        self.controller.as_ref().is_some_and(|controller| controller.spec.replicas > 0)
    }
}

impl<'a> Queries<'a> {
    fn one(self, which: MachineQuery) -> Query {
        let all = |api_version, kind| Query::all(api_version, kind, &self.call.subject.metadata.namespace);
        let of_mcm = |kind| all(machine::API_VERSION, kind);
        match which {
            MachineQuery::Deployments => of_mcm("MachineDeployment"),
            MachineQuery::Sets => {
                of_mcm("MachineSet").only(&["spec.replicas", "spec.template.spec.class", "status.replicas"])
            }
            MachineQuery::Machines => of_mcm("Machine").metadata(),
            MachineQuery::Classes => of_mcm("MachineClass"),
            MachineQuery::ClassSecrets => all("v1", "Secret").labelled(CLASS_LABEL),
            MachineQuery::Controller => {
                all("apps/v1", "Deployment").named(CONTROLLER).only(&["spec.replicas", "status.replicas"])
            }
            MachineQuery::ControllerPods => all("v1", "Pod").labelled(CONTROLLER_POD_LABEL).metadata(),
            MachineQuery::Credentials => {
                let (namespace, name) = self.call.subject.secret();
                Query::core("Secret", namespace, name)
            }
            MachineQuery::CredentialsMetadata => self.one(MachineQuery::Credentials).metadata(),
        }
    }

    fn several(self, list: &[MachineQuery]) -> Vec<Query> {
        let mut queries = Vec::new();
        for &which in list {
            queries.push(self.one(which));
            if which == MachineQuery::ClassSecrets
                && let Some(label) = self.quirks.class_secret_label
            {
                queries.push(Query::all("v1", "Secret", &self.call.subject.metadata.namespace).labelled(label));
            }
        }
        queries
    }

    fn decode<T: DeserializeOwned>(self, which: MachineQuery) -> Result<List<'a, T>, FieldError> {
        let mut list = List { items: Vec::new(), index_by_name: HashMap::new() };
        for raw in self.call.observed.find_any(&self.several(&[which])) {
            let name = names(raw).1;
            let fields = json::decode_skipping_nulls("", raw).map_err(|error| {
                FieldError::new(format!("{} {name}: {}", text_at(raw, "/kind"), error.field), error.cause)
            })?;
            list.index_by_name.insert(name, list.items.len());
            list.items.push(Live { fields, raw });
        }
        Ok(list)
    }
}

impl<'a, T> List<'a, T> {
    pub fn named(&self, name: &str) -> Option<&Live<'a, T>> {
        self.items.get(*self.index_by_name.get(name)?)
    }

    /// The objects as the caller has sent them.
    pub fn raw(&self) -> Vec<&'a Value> {
        self.items.iter().map(|live| live.raw).collect()
    }
}

impl<'a, T> Deref for List<'a, T> {
    type Target = [Live<'a, T>];

    fn deref(&self) -> &Self::Target {
        &self.items
    }
}

impl<T> Deref for Live<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.fields
    }
}
