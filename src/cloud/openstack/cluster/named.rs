//! A resource that is found by its name, in the credentials' project.

use std::marker::PhantomData;

use serde_json::{Value, json};
use trowel_api::v1::Difference;

use super::Context;
use crate::{
    Kind, Result,
    openstack::client::{Object, Occupied, Port, only},
    pass::{Label, Step},
    resource::{Resource, Spec},
};

const MARK: &str = "Made for the Kubermatic cluster ";

pub struct Named<'a, T> {
    pub cx: &'a Context<'a>,
    pub name: String,
    /// Known already, and so found even if it has been renamed.
    id: Option<String>,
    network_id: Option<&'a str>,
    object: PhantomData<T>,
}

impl<'a, T: Occupied> Named<'a, T> {
    pub fn new(cx: &'a Context<'a>, name: String) -> Self {
        Self { cx, name, id: None, network_id: None, object: PhantomData }
    }

    pub fn of(cx: &'a Context<'a>, found: &T) -> Self {
        Self { id: Some(found.id().to_owned()), ..Self::new(cx, found.name().to_owned()) }
    }

    pub fn inside(self, network_id: &'a str) -> Self {
        Self { network_id: Some(network_id), ..self }
    }

    /// In any project that the credentials can see into.
    pub async fn visible(&self) -> Result<Vec<T>> {
        let mut named: Vec<T> = self.cx.session.list(&vec![("name", self.name.clone())]).await?;
        named.retain(|it| it.name() == self.name && self.network_id.is_none_or(|network| it.is_inside(network)));
        Ok(named)
    }

    /// Those that could be the cluster's own.
    pub async fn candidates(&self) -> Result<Vec<T>> {
        let mut named = self.visible().await?;
        let is_anothers = |it: &T| it.identity().description.starts_with(MARK) && !self.cx.has_made(it);
        named.retain(|it| self.cx.session.is_in_project(it.identity()) && !is_anothers(it));
        Ok(named)
    }

    pub async fn has_been_made(&self) -> Step<bool> {
        Ok(self.cx.about::<T, _>(&self.name, self.candidates().await)?.iter().any(|it| self.cx.has_made(it)))
    }
}

impl Context<'_> {
    pub fn mark(&self) -> String {
        format!("{MARK}{}", self.input.cluster.name())
    }

    pub fn has_made(&self, found: &impl Object) -> bool {
        found.identity().description == self.mark()
    }

    pub async fn remove<T: Occupied>(&self, found: &T) -> Step<()> {
        self.input.pass.remove(&Named::of(self, found), Some(found)).await
    }

    /// The ports that are in its way, other than those that are `leaving`.
    pub async fn occupants<T: Occupied>(&self, found: &T, leaving: &[&Port]) -> Result<Vec<Port>> {
        let mut ports = self.session.ports_holding(found).await?;
        // A dry run does not wait for Kubermatic to remove the nodes and the load balancers.
        if !self.input.cluster.occupants().is_empty() {
            ports.retain(|port| !port.is_of_server_or_balancer());
        }
        ports.retain(|port| leaving.iter().all(|it| it.id() != port.id()));
        Ok(ports)
    }

    pub async fn check_vacant<T: Occupied>(&self, found: &T, leaving: &[&Port]) -> Result<()> {
        let ports = self.occupants(found, leaving).await?;
        let in_use = Kind::Blocked.because("it is in use by what is not the cluster's; remove");
        if ports.is_empty() { Ok(()) } else { Err(in_use.with_blockers(ports.iter().map(Port::blame).collect())) }
    }
}

impl<T: Occupied> Resource for Named<'_, T> {
    type Found = T;

    fn label(&self) -> Label<'_> {
        Label { kind: T::KIND, name: &self.name }
    }

    fn id(found: &T) -> &str {
        found.id()
    }

    async fn find(&self) -> Result<Option<T>> {
        match &self.id {
            Some(id) => self.cx.by_id(id).await,
            None => only(self.candidates().await?),
        }
    }

    async fn delete(&self, found: &T) -> Result<()> {
        match self.cx.session.delete(found).await {
            Err(error) if error.kind == Kind::Blocked => self.cx.check_vacant(found, &[]).await.and(Err(error)),
            result => result,
        }
    }

    async fn undo_if_twin(&self, made: &T) -> Result<bool> {
        // Another cluster's counts too: its name must lead to one network as well.
        let mut named = self.visible().await?;
        named.retain(|it| self.cx.session.is_in_project(it.identity()));
        self.cx.session.undo_if_twin(made, &named).await
    }
}

/// For what is made once and never changed: that would disturb the nodes in it.
pub struct Fixed<'a, T> {
    pub named: &'a Named<'a, T>,
    pub fields: Value,
    pub planned: T,
}

impl<T: Occupied> Spec<Named<'_, T>> for Fixed<'_, T> {
    fn diff(&self, found: Option<&T>) -> Vec<Difference> {
        let shown = ["cidr", "subnetpool_id"].into_iter().filter(|_| found.is_none());
        shown.filter_map(|field| Difference::between(field, "", self.fields[field].as_str()?)).collect()
    }

    async fn create(&self) -> Result<T> {
        let mut fields = json!({"name": self.named.name, "description": self.named.cx.mark()});
        trowel_api::patch::apply(&mut fields, &self.fields);
        self.named.cx.session.create(fields).await
    }

    fn planned(&self, found: Option<T>) -> T {
        found.unwrap_or(self.planned.clone())
    }
}
