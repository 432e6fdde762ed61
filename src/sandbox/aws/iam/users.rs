//! Users, with just enough support to create an access key that has few rights.

use std::collections::BTreeMap;

use serde_json::json;

use super::entity::Entity;
use super::errors::{no_such, taken};
use super::roles::policy_name;
use super::state::{Iam, Policies};
use crate::aws::call::Call;
use crate::aws::keys::{Holder, Key, new_id};
use crate::aws::policy::Policy;
use crate::aws::wire::Outcome;
use crate::json::new_hex_id;

impl Iam {
    pub fn with_admin(name: &str) -> Iam {
        let policies = Policies::from([("everything".into(), Policy::everything())]);
        Iam { users: [(name.into(), policies)].into(), ..Iam::default() }
    }

    pub(super) fn create_user(&mut self, call: &Call) -> Outcome {
        let entity = Entity::new(call, "user", "AIDA", user_name(call)?)?;
        if self.users.contains_key(&entity.key()) {
            return Err(taken("User", &entity.name));
        }
        self.users.insert(entity.key(), Policies::new());
        Ok(json!({"User": entity.summary("User")}))
    }

    pub(super) fn put_user_policy(&mut self, call: &Call) -> Outcome<()> {
        self.user(call)?.insert(policy_name(call)?.into(), Policy::permissions(call)?);
        Ok(())
    }

    pub(super) fn create_access_key(&mut self, call: &Call, keys: &mut BTreeMap<String, Key>) -> Outcome {
        self.user(call)?;
        let name = user_name(call)?;
        let id = new_id("AKIA");
        let secret = new_hex_id();
        let shown = json!({"UserName": name, "AccessKeyId": id, "SecretAccessKey": secret, "Status": "Active"});
        keys.insert(id, Key { secret, account: call.key.account.clone(), holder: Holder::User(name.into()) });
        Ok(json!({"AccessKey": shown}))
    }

    fn user(&mut self, call: &Call) -> Outcome<&mut Policies> {
        let name = user_name(call)?;
        self.users.get_mut(&name.to_lowercase()).ok_or_else(|| no_such("user", name))
    }
}

fn user_name<'a>(call: &Call<'a>) -> Outcome<&'a str> {
    call.form.name("UserName", 1..=64)
}
