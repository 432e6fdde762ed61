//! What the command line must know about metal-stack when it works from files.

use serde_json::Value;
use trowel_actuator::{ManifestRules, SecretRule};
use trowel_api::{LAST_APPLIED, WEBHOOK_API_VERSION, WEBHOOK_KINDS};

use super::{
    firewall::{API_VERSION, CLASS_SECRET_LABEL, DEPLOYMENT_KIND, FIREWALL_KIND, SET_KIND, SSH_LABELS, SSH_PUBLIC_KEY},
    firewall_state::SavedFirewalls,
};

pub const RULES: ManifestRules = ManifestRules {
    kinds: &[
        (API_VERSION, DEPLOYMENT_KIND),
        (API_VERSION, SET_KIND),
        (API_VERSION, FIREWALL_KIND),
        (WEBHOOK_API_VERSION, WEBHOOK_KINDS[0]),
        (WEBHOOK_API_VERSION, WEBHOOK_KINDS[1]),
    ],
    secrets: &[
        SecretRule { labels: &SSH_LABELS, key: Some(SSH_PUBLIC_KEY) },
        SecretRule { labels: &[CLASS_SECRET_LABEL], key: None },
    ],
    // The firewalls are saved there.
    worker_reads_infrastructure: true,
    hide_secrets: drop_user_data,
};

/// A firewall's user data holds tokens.
fn drop_user_data(object: &mut Value) {
    if object["apiVersion"] == API_VERSION {
        let places =
            [("/spec", "userdata"), ("/spec/template/spec", "userdata"), ("/metadata/annotations", LAST_APPLIED)];
        for (pointer, key) in places {
            if let Some(Value::Object(fields)) = object.pointer_mut(pointer) {
                fields.remove(key);
            }
        }
    }
    if let Ok(saved) = SavedFirewalls::open(&object["status"]["state"])
        && let Some(list) = object.pointer_mut("/status/state/firewalls")
    {
        *list = saved.to_value();
    }
}
