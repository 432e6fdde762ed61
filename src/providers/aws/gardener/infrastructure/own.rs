//! One of the cluster's own resources in EC2: how it is found, created and tagged.

use futures::future::BoxFuture;
use trowel_api::{UNKNOWN, text::sha256, v1::Difference};
use trowel_cloud::{
    Error, Result, StepResult,
    pass::Label,
    resource::{Resource, Spec},
};

use super::{
    context::{Context, difference, means_owned},
    tags,
};
use crate::client::{self, List, Parameters, Placed, Service, parameters};

/// Among several with the same tags, which one is the cluster's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Preferred,
    /// In use elsewhere, or it cannot be told.
    Other,
    /// Nothing uses it, so it is deleted unless it is the only one.
    Spare,
}

type Question<'a, T, Answer> = Box<dyn Fn(&T) -> Answer + Send + Sync + 'a>;

pub struct Own<'a, T> {
    cx: &'a Context<'a>,
    /// Its tag `Name`.
    name: String,
    key: String,
    /// `None` if it is made outside any VPC.
    vpc: Option<&'a str>,
    /// All the tags that it should have.
    tags: Vec<(String, String)>,
    removes_foreign_tags: bool,
    /// Whether a resource with the cluster's tag is this one although it has another name.
    is_like: Question<'a, T, bool>,
    /// What must hold even of the one in the state.
    fits: Question<'a, T, bool>,
    rank: Question<'a, T, Rank>,
    parameters: Parameters,
    /// What a plan shows of a new one.
    shown: Vec<Difference>,
    planned: T,
}

impl<'a, T: Placed> Own<'a, T> {
    pub fn new(cx: &'a Context<'a>, name: impl Into<String>, key: impl Into<String>) -> Self {
        let name = name.into();
        Self {
            cx,
            tags: tags::of_new(cx, &name),
            name,
            key: key.into(),
            vpc: None,
            removes_foreign_tags: true,
            is_like: Box::new(|_| false),
            fits: Box::new(|_| true),
            rank: Box::new(|_| Rank::Other),
            parameters: Parameters::new(),
            shown: Vec::new(),
            planned: T::default(),
        }
    }

    pub fn within(self, vpc: &'a str) -> Self {
        Self { vpc: Some(vpc), ..self }
    }

    pub fn tagged(mut self, key: Option<&str>, value: &str) -> Self {
        self.tags.extend(key.map(|key| (key.to_owned(), value.to_owned())));
        self
    }

    pub fn keeping_foreign_tags(self) -> Self {
        Self { removes_foreign_tags: false, ..self }
    }

    pub fn or_like(self, is_like: impl Fn(&T) -> bool + Send + Sync + 'a) -> Self {
        Self { is_like: Box::new(is_like), ..self }
    }

    pub fn only_if(self, fits: impl Fn(&T) -> bool + Send + Sync + 'a) -> Self {
        Self { fits: Box::new(fits), ..self }
    }

    pub fn ranked(self, rank: impl Fn(&T) -> Rank + Send + Sync + 'a) -> Self {
        Self { rank: Box::new(rank), ..self }
    }

    /// Adds a parameter to the create, unless the value is empty.
    pub fn with(mut self, parameter: &str, value: &str) -> Self {
        self.parameters.extend(parameters(Some((parameter, value)).filter(|_| !value.is_empty())));
        self
    }

    /// The same, and a plan shows it as this field.
    pub fn showing(mut self, field: &str, parameter: &str, value: &str) -> Self {
        self.shown.extend(Difference::between(field, "", value));
        self.with(parameter, value)
    }

    /// What a dry run is to take for the new resource.
    pub fn planning(self, planned: T) -> Self {
        Self { planned, ..self }
    }

    // These two are boxed, since the compiler cannot otherwise prove that a future which awaits them is `Send`.
    pub fn ensure(&self) -> BoxFuture<'_, StepResult<T>> {
        Box::pin(self.cx.pass.ensure(self, self))
    }

    pub fn look_up(&self) -> BoxFuture<'_, StepResult<Option<T>>> {
        Box::pin(self.cx.pass.find(self))
    }

    /// All that have its tags, the best first.
    pub async fn matches(&self) -> Result<Vec<T>> {
        let mut all = self.listed().await?;
        all.retain(|found| self.has_own_tags(found) && found.is_alive() && (self.fits)(found));
        all.sort_by_key(|found| ((self.rank)(found), found.id().to_owned()));
        Ok(all)
    }

    async fn listed(&self) -> Result<Vec<T>> {
        match self.vpc {
            Some(vpc) => self.cx.within(vpc).await,
            None => self.cx.tagged().await,
        }
    }

    fn has_own_tags(&self, found: &T) -> bool {
        self.cx.owns(found.tags()) && (found.name() == self.name || (self.is_like)(found))
    }

    /// The same for every attempt at one create. A replacement must differ, or EC2 would answer with what is gone.
    async fn client_token(&self) -> Result<String> {
        let listed = if self.is_surely_missing() { Vec::new() } else { self.listed().await? };
        let dead = listed.iter().filter(|found| self.has_own_tags(found) && !found.is_alive());
        let mut replaced = Vec::from_iter(dead.map(|found| found.id().to_owned()).chain(self.recorded()));
        replaced.sort();
        replaced.dedup();
        Ok(sha256(&format!("{} {} {:?} {replaced:?}", self.cx.revision, self.label(), self.parameters)))
    }

    fn tag_changes(&self, found: &T) -> Vec<Difference> {
        let is_right =
            |key: &str, has: &str, wanted: &str| has == wanted || (key == self.cx.cluster_tag && means_owned(has));
        let mut changes = Vec::new();
        for (key, wanted) in &self.tags {
            let has = found.tags().value(key);
            if !has.is_some_and(|has| is_right(key, has, wanted)) {
                changes.push(difference(key, has.unwrap_or_default(), wanted));
            }
        }
        let is_foreign = |key: &str| self.tags.iter().all(|(own, _)| own != key) && !self.cx.ignored_tags.covers(key);
        let foreign = found.tags().items.iter().filter(|tag| self.removes_foreign_tags && is_foreign(&tag.key));
        changes.extend(
            foreign.map(|tag| difference(&tag.key, if tag.value.is_empty() { "\"\"" } else { &tag.value }, "")),
        );
        changes
    }

    fn with_own_tags(&self, mut found: T, id: &str) -> T {
        found.set_identity(id, List::of(&self.tags));
        found
    }
}

impl<T: Placed> Resource for Own<'_, T> {
    type Found = T;

    fn label(&self) -> Label<'_> {
        Label { kind: T::KIND, name: &self.name }
    }

    fn id(found: &T) -> &str {
        found.id()
    }

    async fn find(&self) -> Result<Option<T>> {
        if let Some(id) = self.recorded() {
            let mut found = self.listed().await?.into_iter().find(|found| found.id() == id);
            if found.is_none() && self.vpc.is_none() {
                // Somebody may have removed its tags.
                found = self.cx.by_id(&id).await?;
            }
            self.cx.allow_for_lag(&id, found.is_some())?;
            match found {
                Some(found) if found.is_alive() && (self.fits)(&found) => return Ok(Some(found)),
                Some(_) => self.cx.pass.note_absent(self.label()),
                None => {}
            }
        }
        Ok(self.matches().await?.into_iter().next())
    }

    async fn delete(&self, found: &T) -> Result<()> {
        self.cx.session.change(Service::Ec2, T::DELETE, parameters([(T::ID_PARAMETER, found.id())])).await.map(drop)
    }

    fn record(&self, found: Option<&T>) {
        self.cx.pass.remember_or_forget(&self.key, found.map(T::id));
    }

    fn recorded(&self) -> Option<String> {
        self.cx.pass.recall(&self.key).filter(|id| id != UNKNOWN)
    }

    fn is_expected(&self) -> bool {
        self.recorded().is_some() || self.cx.may_have_unrecorded
    }

    async fn duplicates(&self, kept: &T) -> Result<Vec<T>> {
        let mut others = self.matches().await?;
        others.retain(|other| other.id() != kept.id() && (self.rank)(other) == Rank::Spare);
        Ok(others)
    }
}

impl<T: Placed> Spec<Self> for Own<'_, T> {
    fn diff(&self, found: Option<&T>) -> Vec<Difference> {
        found.map_or_else(|| self.shown.clone(), |found| tags::shown(self.tag_changes(found)))
    }

    fn is_surely_missing(&self) -> bool {
        self.vpc.is_some_and(|vpc| self.cx.pass.has_created(vpc))
    }

    // Each kind within a VPC takes a client token or refuses a duplicate. A NAT gateway cannot outlast its subnet.
    fn is_safe_to_repeat(&self) -> bool {
        self.vpc.is_some() && (self.cx.has_own_vpc || T::RESOURCE_TYPE == "natgateway")
    }

    async fn create(&self) -> Result<T> {
        let mut asked = [self.parameters.clone(), tags::on_create(T::RESOURCE_TYPE, &self.tags)].concat();
        if T::TAKES_TOKEN {
            asked.push(("ClientToken".to_owned(), self.client_token().await?));
        }
        let reply = self.cx.write(Service::Ec2, T::CREATE, asked).await?;
        // Most replies wrap the object. Those for an address and a group do not.
        let made = client::one::<T>(Service::Ec2, T::CREATE, &reply);
        let made = made.or_else(|_| client::decode::<T>(Service::Ec2, T::CREATE, &reply)).map_err(Error::unsettled)?;
        let id = made.id().to_owned();
        self.cx.note_created(&id);
        Ok(self.with_own_tags(made, &id))
    }

    async fn update(&self, found: &T) -> Result<T> {
        tags::apply(self.cx, found.id(), &self.tag_changes(found)).await?;
        Ok(self.with_own_tags(found.clone(), found.id()))
    }

    fn planned(&self, found: Option<T>) -> T {
        found.unwrap_or_else(|| self.with_own_tags(self.planned.clone(), UNKNOWN))
    }
}
