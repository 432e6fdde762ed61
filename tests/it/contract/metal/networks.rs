//! The contract for metal-api's networks.

use std::net::Ipv4Addr;

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use trowel_sandbox::{Options, Simulator};

use super::{Metal, OTHER_PROJECT, PROJECT, accepted, refused, text};

#[tokio::test]
async fn each_allocation_makes_a_new_network() {
    let metal = Metal::start().await;
    let fields = json!({"name": "twin", "labels": {"a": "b"}, "destinationprefixes": null, "unheard-of": 1});
    let first = metal.network(fields.clone()).await;
    let second = metal.network(fields).await;
    assert_eq!([&first["prefixes"], &second["prefixes"]], [&json!(["10.0.0.0/22"]), &json!(["10.0.4.0/22"])]);
    assert_ne!(first["id"], second["id"]);
    assert_ne!(first["vrf"], second["vrf"]);
    assert_eq!(metal.get(&format!("/v1/network/{}", text(&first["id"]))).await, (200, first));
}

#[tokio::test]
async fn allocation_checks_its_inputs_in_order() {
    let metal = Metal::start().await;
    for (fields, status, message) in [
        (json!({"projectid": null, "partitionid": ""}), 400, "projectid should not be empty"),
        (json!({"projectid": "x", "partitionid": ""}), 400, "partitionid should not be empty"),
        (json!({"projectid": "x", "partitionid": "y"}), 404, "no project with id \"x\""),
        (json!({"partitionid": "y"}), 404, "NotFound no partition with id \"y\" found"),
        (json!({"partitionid": "part-bare"}), 404, "NotFound no network found"),
        (json!({"addressfamily": "IPv6"}), 400, "no childprefixlength for this addressfamily"),
        (json!({"length": {"IPv4": 16}}), 422, "must be greater than prefix length:16"),
        (json!({"labels": ["a"]}), 400, "cannot unmarshal"),
    ] {
        refused(metal.try_network(fields).await, status, message);
    }
}

#[tokio::test]
async fn a_dual_stack_child_lists_ipv6_first() {
    let metal = Metal::start().await;
    let both = metal.network(json!({"partitionid": "part-dual"})).await;
    assert_eq!(both["prefixes"], json!(["2001:db8::/64", "10.1.0.0/22"]));
    let one = metal.network(json!({"partitionid": "part-dual", "addressfamily": "IPv4"})).await;
    assert_eq!(one["prefixes"], json!(["10.1.4.0/22"]));
}

#[tokio::test]
async fn a_full_partition_has_room_again_once_a_network_is_freed() {
    let metal = Metal::start().await;
    let tiny = json!({"partitionid": "part-tiny"});
    let first = metal.network(tiny.clone()).await;
    refused(metal.try_network(tiny.clone()).await, 422, "no prefix found in 10.2.0.0/21 with length:22");
    assert_eq!(accepted(metal.free_network(&first).await, 200)["id"], first["id"]);
    refused(metal.free_network(&first).await, 404, "NotFound no network with id");
    assert_eq!(metal.network(tiny).await["prefixes"], first["prefixes"]);
}

#[tokio::test]
async fn only_an_empty_child_can_be_freed() {
    let metal = Metal::start().await;
    let network = metal.network(json!({})).await;
    accepted(metal.try_ip(json!({"networkid": network["id"]})).await, 201);
    refused(metal.free_network(&network).await, 422, "prefix 10.0.0.0/22 has ips, deletion not possible");
    accepted(metal.delete("/v1/ip/free/10.0.0.1").await, 200);
    accepted(metal.free_network(&network).await, 200);
    refused(metal.delete("/v1/network/free/internet").await, 422, "is no child prefix");
}

#[tokio::test]
async fn every_filter_but_null_narrows_a_search() {
    let metal = Metal::start().await;
    metal.network(json!({"labels": {"a": "1", "b": "2"}})).await;
    metal.network(json!({"projectid": OTHER_PROJECT, "labels": {"a": "1"}})).await;
    for (query, count) in [
        (json!({}), 6),
        (json!({"projectid": null, "prefixes": null, "destinationprefixes": null}), 6),
        (json!({"projectid": ""}), 4),
        (json!({"privatesuper": false}), 3),
        (json!({"labels": {"a": "1"}}), 2),
        (json!({"labels": {"a": "1", "b": "2"}}), 1),
        (json!({"labels": {"b": "2"}, "projectid": OTHER_PROJECT}), 0),
        (json!({"prefixes": ["10.0.0.0/22"], "projectid": PROJECT}), 1),
        (json!({"prefixes": ["10.0.0.0/24"]}), 0),
        (json!({"prefixes": ["2001:db8::/16"]}), 1),
        (json!({"destinationprefixes": ["0.0.0.0/0"]}), 1),
        (json!({"addressfamily": "IPv6"}), 1),
    ] {
        assert_eq!(metal.find("network", query.clone()).await.len(), count, "{query}");
    }
    refused(metal.post("/v1/network/find", json!({"prefixes": ["10.0.0.0"]})).await, 400, "10.0.0.0");
}

/// The rule restated on the 256 /24s of `part-a`: the first index of the block to hand out.
fn best_fit(taken: &[bool; 256], size: usize) -> Option<usize> {
    let is_free = |start: usize, size: usize| !taken[start..start + size].contains(&true);
    let is_maximal = |start: usize, size: usize| size == 256 || !is_free(start - start % (2 * size), 2 * size);
    let mut sizes = (0..=8).map(|bits| 1 << bits).filter(|&block| block >= size);
    sizes.find_map(|size| (0..256).step_by(size).find(|&start| is_free(start, size) && is_maximal(start, size)))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn a_child_starts_the_smallest_free_block_that_fits(
        steps in prop::collection::vec((17u8..=24, prop::option::weighted(0.4, any::<prop::sample::Index>())), 1..40),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let simulator = runtime.block_on(Simulator::start(Options::default())).unwrap();
        let mut taken = [false; 256];
        let mut live = Vec::new();
        for (length, to_free) in steps {
            let size = 1 << (24 - length);
            let asked = json!({"projectid": PROJECT, "partitionid": "part-a", "length": {"IPv4": length}});
            let (status, network) = simulator.metal("POST", "/v1/network/allocate", asked);
            let Some(start) = best_fit(&taken, size) else {
                prop_assert_eq!(status, 422);
                continue;
            };
            let expected = format!("{}/{length}", Ipv4Addr::new(10, 0, start as u8, 0));
            prop_assert_eq!(&network["prefixes"], &json!([expected]));
            taken[start..start + size].fill(true);
            live.push((text(&network["id"]), start..start + size));
            if let Some(index) = to_free {
                let (id, range) = live.swap_remove(index.index(live.len()));
                prop_assert_eq!(simulator.metal("DELETE", &format!("/v1/network/free/{id}"), Value::Null).0, 200);
                taken[range].fill(false);
            }
        }
    }
}
