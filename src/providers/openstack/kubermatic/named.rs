//! A resource that is found by its name, in the credentials' project.

use std::marker::PhantomData;

use serde_json::{Value, json};
use trowel_api::v1::{Difference, cloud_change::Action};
use trowel_cloud::{
    Error, Kind, Result,
    pass::{Label, StepResult},
    resource::{Resource, Spec},
};

use super::context::Context;
use crate::client::{Occupied, Port};

pub struct Named<'a, T> {
    pub cx: &'a Context<'a>,
    pub name: String,
    /// If the ID is known already, the resource is found even if it has been renamed.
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

    /// All resources with the name, in any project that the credentials can see into.
    pub async fn visible(&self) -> Result<Vec<T>> {
        let mut named: Vec<T> = self.cx.session.list(&vec![("name", self.name.clone())]).await?;
        named.retain(|found| {
            found.name() == self.name && self.network_id.is_none_or(|network| found.is_inside(network))
        });
        Ok(named)
    }

    /// The resources with the name that could be the cluster's own.
    pub async fn candidates(&self) -> Result<Vec<T>> {
        let mut named = self.visible().await?;
        named.retain(|found| self.cx.session.is_in_project(found.identity()) && self.cx.other_maker(found).is_none());
        if named.iter().any(|found| self.cx.has_made(found)) {
            self.cx.input.pass.pending_creates().resolve(self.label());
        }
        Ok(named)
    }

    pub async fn has_been_made(&self) -> StepResult<bool> {
        let candidates = self.cx.about::<T, _>(&self.name, self.candidates().await)?;
        Ok(candidates.iter().any(|found| self.cx.has_made(found)))
    }

    /// Deletes the duplicates of `kept` that Trowel has made for the cluster, and that nothing uses.
    pub async fn remove_duplicates(&self, kept: &T) -> StepResult<()> {
        let cx = self.cx;
        for duplicate in cx.mark.duplicates(cx.about::<T, _>(&self.name, self.candidates().await)?, kept) {
            if cx.about::<T, _>(&self.name, cx.occupants(&duplicate, &[]).await)?.is_empty() {
                cx.optional_write(&duplicate, Action::Delete, Vec::new(), cx.session.delete(&duplicate)).await?;
            }
        }
        Ok(())
    }
}

impl Context<'_> {
    pub async fn remove<T: Occupied>(&self, found: &T) -> StepResult<()> {
        self.input.pass.remove(&Named::of(self, found), Some(found)).await
    }
}

pub fn in_use(ports: &[Port]) -> Error {
    let error = Kind::Blocked.because("it is in use by what is not the cluster's; remove");
    error.with_blockers(ports.iter().map(Port::as_blocker).collect())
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
            None => self.cx.session.choose(&self.cx.mark, self.candidates().await?).await,
        }
    }

    fn is_expected(&self) -> bool {
        self.id.is_some()
    }

    async fn delete(&self, found: &T) -> Result<()> {
        match self.cx.session.delete(found).await {
            Err(error) if error.kind == Kind::Blocked => {
                let ports = self.cx.occupants(found, &[]).await?;
                Err(if ports.is_empty() { error } else { in_use(&ports) })
            }
            result => result,
        }
    }

    async fn undo_if_duplicate(&self, made: &T) -> Result<bool> {
        // A duplicate that was made for another cluster counts too, since that cluster also finds it by name.
        let mut named = self.visible().await?;
        named.retain(|found| self.cx.session.is_in_project(found.identity()));
        self.cx.session.undo_if_duplicate(made, &named).await
    }
}

/// The spec of a resource that is made once and never changed, since a change would disturb the nodes in it.
pub struct Fixed<'a, T> {
    pub named: &'a Named<'a, T>,
    pub fields: Value,
    pub planned: T,
}

impl<T: Occupied> Spec<Named<'_, T>> for Fixed<'_, T> {
    fn diff(&self, found: Option<&T>) -> Vec<Difference> {
        if found.is_some() {
            return Vec::new();
        }
        let difference = |field| Difference::between(field, "", self.fields[field].as_str()?);
        ["cidr", "subnetpool_id"].into_iter().filter_map(difference).collect()
    }

    async fn create(&self) -> Result<T> {
        let mut fields = json!({"name": self.named.name});
        trowel_api::patch::apply(&mut fields, &self.fields);
        self.named.cx.session.create_marked(&self.named.cx.mark, fields).await
    }

    fn planned(&self, found: Option<T>) -> T {
        found.unwrap_or(self.planned.clone())
    }
}
