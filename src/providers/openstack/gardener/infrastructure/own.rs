//! Which resource is the cluster's: the one with the stored ID, or else the only one in the
//! credentials' project that bears the cluster's name. Between duplicates, only the cluster's mark decides.

use std::marker::PhantomData;

use futures::join;
use trowel_cloud::{
    Kind, Result,
    pass::{Label, StepResult},
    resource::Resource,
};

use super::{blame::in_other_project, context::Context, in_use::Holder, keys, purpose::Purpose};
use crate::client::{Filter, Network, Router, SecurityGroup, ShareNetwork, Subnet, Usable};

pub struct Own<'a, T> {
    cx: &'a Context<'a>,
    name: String,
    id_key: &'static str,
    name_key: Option<&'static str>,
    scope: Scope,
    /// Whether the cloud would let a second one be made.
    can_be_duplicated: bool,
    object: PhantomData<T>,
}

/// Where to look. A list that other steps read too costs no request of its own.
enum Scope {
    Project,
    KnownNetworks,
    InNetwork(String),
    /// Manila cannot filter by ID, and a project has few share networks.
    All,
}

impl<'a> Own<'a, Router> {
    pub fn router(cx: &'a Context<'a>) -> Self {
        Self::new(cx, keys::ROUTER, None, Scope::Project)
    }
}

impl<'a> Own<'a, Network> {
    pub fn network(cx: &'a Context<'a>) -> Self {
        Self::new(cx, keys::NETWORK, Some(keys::NETWORK_NAME), Scope::KnownNetworks)
    }
}

impl<'a> Own<'a, Subnet> {
    pub fn subnet(cx: &'a Context<'a>, purpose: Purpose, network_id: &str) -> Self {
        let own = Self::new(cx, purpose.id_key(), None, Scope::InNetwork(network_id.to_owned()));
        Self { name: format!("{}{}", cx.name, purpose.suffix()), can_be_duplicated: false, ..own }
    }

    /// Neutron refuses the same CIDR twice, but a pool would hand out another.
    pub fn allocated_from_pool(self, from_pool: bool) -> Self {
        Self { can_be_duplicated: from_pool, ..self }
    }
}

impl<'a> Own<'a, SecurityGroup> {
    pub fn security_group(cx: &'a Context<'a>) -> Self {
        Self::new(cx, keys::SECURITY_GROUP, Some(keys::SECURITY_GROUP_NAME), Scope::Project)
    }
}

impl<'a> Own<'a, ShareNetwork> {
    pub fn share_network(cx: &'a Context<'a>) -> Self {
        Self::new(cx, keys::SHARE_NETWORK, Some(keys::SHARE_NETWORK_NAME), Scope::All)
    }
}

impl<'a, T: Holder + Usable> Own<'a, T> {
    fn new(cx: &'a Context<'a>, id_key: &'static str, name_key: Option<&'static str>, scope: Scope) -> Self {
        Self { cx, name: cx.name.to_owned(), id_key, name_key, scope, can_be_duplicated: true, object: PhantomData }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Finds the resource, and records the IDs of other people's that have its name. Once ours is gone, a later pass
    /// would otherwise take such a duplicate for ours.
    pub async fn find_to_delete(&self) -> StepResult<Option<T>> {
        let pass = self.cx.pass;
        let (found, named) = join!(pass.find(self), self.named());
        let Some(found) = found? else { return Ok(None) };
        self.record(Some(&found));
        let named = pass.about(self.label(), named)?;
        for duplicate in named.iter().filter(|other| other.id() != found.id() && !self.cx.mark.is_on(*other)) {
            let id = duplicate.id();
            let noted = match pass.recall(keys::FOREIGN_DUPLICATES) {
                Some(earlier) => format!("{earlier},{id}"),
                None => id.to_owned(),
            };
            pass.remember(keys::FOREIGN_DUPLICATES, &noted);
            pass.checkpoint();
            pass.warn(format!("{} {id} has the cluster's name but is not its own, and stays", T::KIND));
        }
        Ok(Some(found))
    }

    /// Makes the first request of [`Resource::find`].
    pub async fn read_ahead(&self) -> Result<()> {
        let filter = match self.recorded() {
            Some(id) => self.filter_for_id(&id),
            None => self.filter_for_name(),
        };
        self.list(&filter).await.map(drop)
    }

    fn is_users(&self, id: &str) -> bool {
        let marked = [keys::USERS_NETWORK, keys::USERS_ROUTER].map(|key| self.cx.pass.recall(key));
        self.cx.supplied.mentions(id) || marked.iter().flatten().any(|users| users == id)
    }

    async fn stored(&self) -> Result<Option<T>> {
        let Some(id) = self.cx.pass.recall(self.id_key) else { return Ok(None) };
        if self.is_users(&id) {
            // Without the user's network and router, we could not find what we have put in them.
            return match self.id_key {
                keys::NETWORK | keys::ROUTER => Err(Kind::Configuration
                    .because(format!("{id} is the user's, and so is left alone"))
                    .advice("name it again in spec.providerConfig.networks.id or networks.router.id")
                    .about("spec.providerConfig.networks.id")),
                _ => Ok(None),
            };
        }
        // This looks until it is sure, so that a duplicate cannot take the place of one that a stale read has missed.
        let found = self.cx.pass.look_until_sure(self.label(), || self.with_id(&id)).await?;
        let project = found.as_ref().and_then(|object| object.identity().project());
        if let Some(project) = project.filter(|project| !self.cx.session.is_project(project)) {
            return Err(in_other_project(&id, project));
        }
        Ok(found)
    }

    async fn with_id(&self, id: &str) -> Result<Option<T>> {
        let found = self.cx.session.find_by_id::<T>(&self.filter_for_id(id), id).await?;
        Ok(match &self.scope {
            Scope::InNetwork(network) => found.filter(|object| object.is_inside(network)),
            _ => found,
        })
    }

    async fn named(&self) -> Result<Vec<T>> {
        let mut named = self.list(&self.filter_for_name()).await?;
        named.retain(|object| self.is_candidate(object));
        Ok(named)
    }

    fn is_candidate(&self, object: &T) -> bool {
        let foreign = self.cx.pass.recall(keys::FOREIGN_DUPLICATES).unwrap_or_default();
        object.name() == self.name
            && self.cx.session.is_in_project(object.identity())
            && !self.cx.supplied.mentions(object.id())
            && foreign.split(',').all(|id| id != object.id())
    }

    /// The list to look for an ID in. It is by name where that costs the same, since such a list shows duplicates too.
    fn filter_for_id(&self, id: &str) -> Filter {
        match &self.scope {
            Scope::KnownNetworks if self.cx.known_networks.contains(&("id", id.to_owned())) => {
                self.cx.known_networks.clone()
            }
            _ => self.filter_for_name(),
        }
    }

    fn filter_for_name(&self) -> Filter {
        let by_name = ("name", self.name.clone());
        match &self.scope {
            Scope::KnownNetworks if self.cx.known_networks.contains(&by_name) => self.cx.known_networks.clone(),
            Scope::Project | Scope::KnownNetworks => vec![by_name],
            Scope::InNetwork(network) => subnets_of(network),
            Scope::All => Vec::new(),
        }
    }

    async fn list(&self, filter: &Filter) -> Result<Vec<T>> {
        let mut objects: Vec<T> = self.cx.session.list(filter).await?;
        if let Scope::InNetwork(network) = &self.scope {
            objects.retain(|object| object.is_inside(network));
        }
        Ok(objects)
    }
}

pub fn subnets_of(network_id: &str) -> Filter {
    vec![("network_id", network_id.to_owned())]
}

impl<T: Holder + Usable> Resource for Own<'_, T> {
    type Found = T;

    fn label(&self) -> Label<'_> {
        Label { kind: T::KIND, name: &self.name }
    }

    fn id(found: &T) -> &str {
        found.id()
    }

    async fn find(&self) -> Result<Option<T>> {
        if let Some(stored) = self.stored().await? {
            return Ok(Some(stored));
        }
        self.cx.session.choose(&self.cx.mark, self.named().await?).await
    }

    async fn delete(&self, found: &T) -> Result<()> {
        match self.cx.session.delete(found).await {
            Err(error) if matches!(error.kind, Kind::Blocked | Kind::Exists) => {
                Err(found.explain(self.cx, error).await)
            }
            result => result,
        }
    }

    fn recorded(&self) -> Option<String> {
        self.cx.pass.recall(self.id_key).filter(|id| !self.is_users(id))
    }

    fn is_expected(&self) -> bool {
        // Most clusters have no IPv6 subnets, and any that are missed go with the network.
        let is_usual = !Purpose::IPV6.iter().any(|purpose| purpose.id_key() == self.id_key);
        self.recorded().is_some() || (self.cx.may_have_unrecorded && is_usual)
    }

    async fn duplicates(&self, kept: &T) -> Result<Vec<T>> {
        // This list has been read already, so it costs no request.
        let mut listed = self.list(&self.filter_for_id(kept.id())).await?;
        listed.retain(|object| self.is_candidate(object));
        Ok(self.cx.mark.duplicates(listed, kept))
    }

    fn record(&self, found: Option<&T>) {
        self.cx.pass.remember_or_forget(self.id_key, found.map(T::id));
        if found.is_some() {
            self.cx.pass.remember(keys::PROJECT, self.cx.session.project());
        }
        if let Some(key) = self.name_key {
            self.cx.pass.remember_or_forget(key, found.map(T::name));
        }
    }

    async fn undo_if_duplicate(&self, made: &T) -> Result<bool> {
        Ok(self.can_be_duplicated && self.cx.session.undo_if_duplicate(made, &self.named().await?).await?)
    }
}
