//! Reading, replacing and deleting what a group holds. Writing a child is writing its parent with
//! that child changed, so both ways meet the same checks.

use serde_json::Value;

use super::call::Call;
use super::errors::{precondition_failed, refusal, unsupported};
use super::groups::check_open;
use super::ids::{is_within, same};
use super::kind::{Kind, children, children_mut, parts, set_property};
use super::listing::list;
use super::state::{Azure, Work};
use super::{body, compute, networks, rules};
use crate::json::Fields;
use crate::reply::{Outcome, Reply};

/// What a path names, which need not exist.
struct Target<'a> {
    kind: Kind,
    group: &'a str,
    /// The name and the ID of the resource, or of the parent if there is a `child`.
    name: &'a str,
    id: String,
    child: Option<&'a str>,
}

impl Target<'_> {
    fn subject(&self) -> String {
        match self.kind.children().zip(self.child) {
            Some((collection, child)) => format!("{}/{collection}/{child}", self.id),
            None => self.id.clone(),
        }
    }
}

impl Azure {
    /// `path` begins with the provider's namespace.
    pub(super) fn resource(&mut self, call: &Call, group: &str, path: &[&str]) -> Outcome {
        let unsupported = || unsupported(call.request);
        let [namespace, collection, path @ ..] = path else { return Err(unsupported()) };
        let kind = Kind::find(namespace, collection).ok_or_else(unsupported)?;
        let collection = format!("{}/providers/{}", self.group(group)?.id(), kind.type_name());
        // An escaped slash must not let a name pass for the path of a child.
        if path.iter().any(|segment| segment.contains('/')) {
            return Err(unsupported());
        }
        let target = |name, child| Target { kind, group, name, id: format!("{collection}/{name}"), child };
        let holds = |segment| kind.children().is_some_and(|children| same(children, segment));
        let method = call.request.method.as_str();
        let target = match (method, path) {
            ("GET", []) => {
                let found = self.resources.iter().filter(|resource| is_within(resource.id(), &collection));
                return Ok(list(found.map(|resource| self.show(resource))));
            }
            ("GET", [name, segment]) if holds(segment) => {
                return Ok(list(children(self.parent(&target(name, None))?).iter().map(|child| self.show(child))));
            }
            (_, [name]) => target(name, None),
            (_, [name, segment, child]) if holds(segment) => target(name, Some(child)),
            _ => return Err(unsupported()),
        };
        match method {
            "GET" => self.get(&target),
            "PUT" => self.put(call, &target),
            "DELETE" => self.delete(call, &target),
            _ => Err(unsupported()),
        }
    }

    /// The resource that is `id`, or whose child it would be.
    pub(super) fn holder(&self, id: &str) -> Option<&Value> {
        self.resources.iter().find(|resource| is_within(id, resource.id()))
    }

    /// Finds a resource or a child by its ID.
    pub(super) fn find(&self, id: &str) -> Option<&Value> {
        parts(self.holder(id)?).find(|part| same(part.id(), id))
    }

    pub(super) fn remove(&mut self, id: &str) {
        self.resources.retain(|resource| !same(resource.id(), id));
        for children in self.resources.iter_mut().filter_map(children_mut) {
            children.retain(|child| !same(child.id(), id));
        }
    }

    fn parent(&self, target: &Target) -> Outcome<&Value> {
        self.find(&target.id).ok_or_else(|| {
            let kind = target.kind.type_name();
            let Target { name, group, .. } = target;
            let message = format!("The Resource '{kind}/{name}' under resource group '{group}' was not found.");
            refusal(404, "ResourceNotFound", message)
        })
    }

    /// ARM itself reports a missing resource. A missing child is reported by the provider, with a different error.
    fn get(&self, target: &Target) -> Outcome {
        self.parent(target)?;
        let id = target.subject();
        let found = self.find(&id).ok_or_else(|| refusal(404, "NotFound", format!("Resource {id} not found.")))?;
        let reply = Reply::ok(self.show(found));
        Ok(if target.kind.is_network() { reply.header("etag", found.text("etag")) } else { reply })
    }

    fn put(&mut self, call: &Call, target: &Target) -> Outcome {
        let kind = target.kind;
        let subject = target.subject();
        check_open(self.group(target.group)?)?;
        self.check_registered(call, kind.namespace())?;
        let mut new = self.written(target, &body::decode(&call.request.body)?)?;
        self.check_writable(call, target)?;
        let old = self.find(&target.id);
        if let Some(location) = old.map(|old| old.text("location")).filter(|&old| old != new.text("location")) {
            let message = format!("The resource '{}' already exists in location '{location}'.", target.name);
            return Err(refusal(409, "InvalidResourceLocation", message));
        }
        check_properties(kind, &new, old)?;
        self.check_users_keep_their_subnets(&new)?;
        self.resolve_links(call, &mut new, &subject)?;

        let status = if kind.is_network() && self.find(&subject).is_none() { 201 } else { 200 };
        replace_or_add(&mut self.resources, new);
        let headers = if kind.is_network() { self.start_on_network(call, Work::Put, &subject) } else { Vec::new() };
        Ok(Reply { status, headers, ..self.get(target)? })
    }

    /// The whole resource as the request would leave it.
    fn written(&self, target: &Target, body: &Value) -> Outcome<Value> {
        let Some(name) = target.child else {
            return body::resource(target.kind, &target.id, target.name, body, self.find(&target.id));
        };
        let mut parent = self.parent(target)?.clone();
        let name = self.find(&target.subject()).map_or(name, |old| old.text("name"));
        let child = body::child(target.kind, &parent, name, body)?;
        if let Some(children) = children_mut(&mut parent) {
            replace_or_add(children, child);
        }
        Ok(parent)
    }

    fn delete(&mut self, call: &Call, target: &Target) -> Outcome {
        let subject = target.subject();
        if target.child.is_some() {
            self.parent(target)?;
        }
        if self.find(&subject).is_none() {
            return Ok(Reply::empty(204));
        }
        if self.under_way(Work::Delete, &subject).is_none() {
            self.check_writable(call, target)?;
            self.check_unused(&subject)?;
        }
        if target.kind.is_network() {
            return Ok(Reply { headers: self.start_on_network(call, Work::Delete, &subject), ..Reply::empty(202) });
        }
        self.remove(&subject);
        Ok(Reply::empty(200))
    }

    /// Only the headers are preconditions: an `etag` in the body is not.
    fn check_writable(&self, call: &Call, target: &Target) -> Outcome<()> {
        if !target.kind.is_network() {
            return Ok(());
        }
        let id = target.subject();
        let etag = self.find(&id).map(|found| found.text("etag"));
        for (header, must_match) in [("if-match", true), ("if-none-match", false)] {
            let Some(given) = call.header(header) else { continue };
            if etag.is_some_and(|etag| given == "*" || given == etag) != must_match {
                let etag = etag.unwrap_or("none");
                return Err(precondition_failed(format!("The {header} header is {given}, and {id} has etag {etag}.")));
            }
        }
        self.check_idle(call, &target.id, target.child.is_some())
    }

    /// A resource or a child, with the properties that the server derives.
    fn show(&self, part: &Value) -> Value {
        let mut shown = part.clone();
        for child in children_mut(&mut shown).into_iter().flatten() {
            self.add_users(child);
        }
        self.add_users(&mut shown);
        if Kind::of(part) == Some(Kind::SecurityGroup) {
            set_property(&mut shown, "defaultSecurityRules", rules::defaults(part));
        }
        shown
    }
}

fn check_properties(kind: Kind, new: &Value, old: Option<&Value>) -> Outcome<()> {
    match kind {
        Kind::VirtualNetwork => networks::check_network(new),
        Kind::RouteTable => networks::check_routes(new),
        Kind::SecurityGroup => rules::check(new),
        Kind::AvailabilitySet => compute::check_set(new, old),
        Kind::Interface | Kind::Machine => Ok(()),
    }
}

fn replace_or_add(list: &mut Vec<Value>, new: Value) {
    match list.iter_mut().find(|old| same(old.id(), new.id())) {
        Some(old) => *old = new,
        None => list.push(new),
    }
}
