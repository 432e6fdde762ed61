//! The part of a Cluster that is read. Nine tenths of one are the CloudProfile's lists of all that is on
//! offer, and parsed they take ten times their length.
//!
//! The service cuts each Cluster down as it arrives, so a caller that has done so already loses nothing.

use serde_json::{Value, json};
use trowel_api::FieldFilter::{self, All, AllBut, Nothing, Only, ShortLists};

use crate::Extension;

/// A Shoot without the places where its owner may write anything, as far as they are not read. What is not an
/// object where one is expected passes as it is, for its reader to refuse.
macro_rules! shoot {
    ($config:expr) => {
        AllBut(&[
            ("metadata", FieldFilter::METADATA),
            (
                "spec",
                AllBut(&[
                    ("addons", Nothing),
                    ("dns", Nothing),
                    ("extensions", Nothing),
                    ("resources", Nothing),
                    ("kubernetes", Only(&[("version", All), ("kubeProxy", All)])),
                    ("networking", AllBut(&[("providerConfig", Only(&[("overlay", Only(&[("enabled", All)]))]))])),
                    (
                        "provider",
                        AllBut(&[
                            ("controlPlaneConfig", Only(&[("networkAccessType", All)])),
                            ("infrastructureConfig", $config),
                            (
                                "workers",
                                Only(&[
                                    ("name", All),
                                    ("cri", Only(&[("name", All)])),
                                    // On AWS, some kinds of interface need rules in the nodes' security group.
                                    ("providerConfig", Only(&[("networkInterfaces", $config)])),
                                ]),
                            ),
                        ]),
                    ),
                ]),
            ),
        ])
    };
}

macro_rules! cluster {
    ($shoot:expr, $profile:expr) => {
        AllBut(&[
            ("metadata", FieldFilter::METADATA),
            (
                "spec",
                AllBut(&[
                    ("shoot", $shoot),
                    ("seed", Only(&[("status", Only(&[("gardener", All)]))])),
                    ("cloudProfile", Only(&[("spec", $profile)])),
                ]),
            ),
        ])
    };
}

const SHOOT: FieldFilter = shoot!(All);
/// A deleted Shoot's spec can no longer be edited, so long lists are dropped, or they could make its deletion too large
/// to run.
const DELETED_SHOOT: FieldFilter = shoot!(ShortLists);
const PROFILE_FOR_POOLS: FieldFilter =
    Only(&[("machineCapabilities", All), ("machineTypes", All), ("providerConfig", All)]);
const PROFILE_FOR_NO_POOLS: FieldFilter = Only(&[("providerConfig", AllBut(&[("machineImages", Nothing)]))]);

/// The filter for the parts of a Cluster that are worth parsing for this object.
pub fn cluster_fields(subject: &Extension) -> FieldFilter {
    match (subject.is_deleting(), subject.spec.pools.is_null()) {
        (false, false) => cluster!(SHOOT, PROFILE_FOR_POOLS),
        (false, true) => cluster!(SHOOT, PROFILE_FOR_NO_POOLS),
        (true, false) => cluster!(DELETED_SHOOT, PROFILE_FOR_POOLS),
        (true, true) => cluster!(DELETED_SHOOT, PROFILE_FOR_NO_POOLS),
    }
}

/// Cuts a Cluster down to what [`cluster_fields`] keeps. Of the machine types and images, only those that the subject's
/// pools name stay.
pub fn excerpt(mut cluster: Value, subject: &Extension) -> Value {
    let pools = subject.spec.pools.as_array().map_or(&[][..], Vec::as_slice);
    cluster_fields(subject).retain(&mut cluster);
    if let Some(Value::Array(types)) = cluster.pointer_mut("/spec/cloudProfile/spec/machineTypes") {
        types.retain(|offer| pools.iter().any(|pool| pool["machineType"] == offer["name"]));
        types.shrink_to_fit();
    }
    for image in items(cluster.pointer_mut("/spec/cloudProfile/spec/providerConfig/machineImages")) {
        let users = Vec::from_iter(pools.iter().filter(|pool| pool["machineImage"]["name"] == image["name"]));
        for version in items(image.get_mut("versions")) {
            // Emptied and not removed, so that an error gives the others' true index.
            if users.iter().all(|pool| pool["machineImage"]["version"] != version["version"])
                && version["version"].is_string()
            {
                *version = json!({});
            }
        }
    }
    cluster
}

fn items(list: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    list.and_then(Value::as_array_mut).into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cluster(types: Value, versions: [Value; 2], unread: Value) -> Value {
        let images = json!([{"name": "a", "versions": versions[0]}, {"name": "b", "versions": versions[1]}]);
        let mut profile =
            json!({"machineTypes": types, "providerConfig": {"keystoneURL": "k", "machineImages": images}});
        let mut seed = json!({"status": {"gardener": {"version": "v1"}}});
        if !unread.is_null() {
            (profile["regions"], seed["status"]["conditions"]) = (unread.clone(), unread);
        }
        json!({"spec": {"shoot": {"spec": {"regions": 1}}, "seed": seed, "cloudProfile": {"spec": profile}}})
    }

    #[test]
    fn of_a_shoot_only_what_is_never_read_goes_and_garbage_stays() {
        let filtered = |mut shoot: Value| {
            SHOOT.retain(&mut shoot);
            shoot
        };
        let networking = |config: Value| json!({"spec": {"networking": {"pods": "p", "providerConfig": config}}});
        let overlay = json!({"enabled": false});
        assert_eq!(
            filtered(networking(json!({"overlay": overlay, "a": [1]}))),
            networking(json!({"overlay": overlay}))
        );
        let pool = |config: Value| json!({"spec": {"provider": {"workers": [{"providerConfig": config}]}}});
        let interfaces = json!([{"type": "efa"}]);
        assert_eq!(
            filtered(pool(json!({"networkInterfaces": interfaces, "volume": {"iops": 1}}))),
            pool(json!({"networkInterfaces": interfaces}))
        );
        for garbage in [json!("x"), json!({"spec": "x"}), json!({"spec": {"provider": [1]}}), networking(json!(1))] {
            assert_eq!(filtered(garbage.clone()), garbage);
        }
    }

    #[test]
    fn only_what_the_pools_name_stays_and_a_second_cut_takes_nothing() {
        let pools = json!([{"machineType": "y", "machineImage": {"name": "b", "version": "2"}}]);
        let spec = json!({"type": "t", "region": "r", "secretRef": {"name": "s"}, "pools": pools});
        let worker =
            serde_json::from_value(json!({"metadata": {"name": "w", "namespace": "n"}, "spec": spec})).unwrap();
        let versions = json!([{"version": "1", "image": "i"}, {"version": "2", "image": "j"}]);
        let whole = cluster(json!([{"name": "x"}, {"name": "y"}]), [versions.clone(), versions.clone()], json!([1]));
        let cut = cluster(json!([{"name": "y"}]), [json!([{}, {}]), json!([{}, versions[1]])], Value::Null);
        assert_eq!(excerpt(whole, &worker), cut);
        assert_eq!(excerpt(cut.clone(), &worker), cut);

        let mut infrastructure: Extension = worker.clone();
        infrastructure.spec.pools = Value::Null;
        let profile = json!({"spec": {"providerConfig": {"keystoneURL": "k"}}});
        assert_eq!(excerpt(cut, &infrastructure)["spec"]["cloudProfile"], profile);

        // A mistake is left for its reader to name.
        for odd in [Value::Null, json!([1]), json!({"spec": 1}), cluster(json!(1), [json!([1]), json!(1)], Value::Null)]
        {
            assert_eq!(excerpt(odd.clone(), &worker), odd);
        }
    }
}
