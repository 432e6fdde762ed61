//! The state of all OpenStack services, and the routing of a request to one of them.

use super::call::{Call, Caller};
use super::keystone::Keystone;
use super::manila::Manila;
use super::neutron::Neutron;
use super::nova::Nova;
use super::octavia::Octavia;
use crate::Service;
use crate::json::new_uuid;
use crate::reply::{Outcome, Reply};

#[derive(Clone, Default)]
pub struct Cloud {
    keystone: Keystone,
    neutron: Neutron,
    nova: Nova,
    octavia: Octavia,
    manila: Manila,
}

impl Cloud {
    pub fn seeded() -> Outcome<Cloud> {
        let mut cloud = Cloud::default();
        let admin = cloud.keystone.seed("admin", "admin-password", &["admin"]);
        cloud.keystone.seed("demo", "demo-password", &["member", super::octavia::ROLE]);
        cloud.neutron.seed(&admin)?;
        Ok(cloud)
    }

    /// A copy of this state with the Keystone of `present`, because logins are never stale.
    pub fn with_logins_of(&self, present: &Cloud) -> Cloud {
        Cloud { keystone: present.keystone.clone(), ..self.clone() }
    }

    pub fn revoke_tokens(&mut self) {
        self.keystone.revoke_tokens();
    }

    pub fn answer(&mut self, call: &Call) -> Reply {
        // Nothing runs in the background, so each request first applies the changes that have become due.
        self.neutron.catch_up(call.options);
        self.octavia.catch_up(call.options, &mut self.neutron);
        self.manila.catch_up(call.options);

        // Version documents need no token, so each service decides when to require one.
        let caller: Outcome<Caller> = self.keystone.authenticate(call);
        let outcome = match call.request.service {
            Service::Identity => self.keystone.answer(call, caller),
            Service::Network => self.neutron.answer(call, caller),
            Service::Compute => self.nova.answer(call, caller),
            Service::LoadBalancer => self.octavia.answer(call, caller, &mut self.neutron),
            Service::Share => self.manila.answer(call, caller),
            Service::Aws | Service::Elb | Service::Efs | Service::Azure | Service::Metal => Err(Reply::no_such_path()),
        };
        outcome.unwrap_or_else(|refusal| refusal).header("x-openstack-request-id", format!("req-{}", new_uuid()))
    }
}
