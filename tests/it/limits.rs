//! The limits in docs/reference/api.md, tried on the real program with a cap on its memory.
#![cfg(target_os = "linux")]

use std::{convert::Infallible, io::Write};

use axum::body::{Body, Bytes};
use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use futures::{future::join_all, stream};
use prost::Message;
use serde_json::json;
use tokio::{net::TcpListener, process::Command};
use tonic::{Code, Status};
use trowel_api::{
    MAX_MESSAGE_BYTES, MAX_MESSAGE_PARTS,
    Operation::{Reconcile, Restore},
    client::Client,
};

use crate::support::{
    assert_contains,
    nodes::Nodes,
    process::{Daemon, run},
    repository,
    world::{Replica, World},
};

const MIB: usize = 1 << 20;

fn capped(args: &[&str]) -> Command {
    let mut command = Command::new("/usr/bin/prlimit");
    command.args([&format!("--data={}", 1024 * MIB), "--core=0", env!("CARGO_BIN_EXE_trowel")]).args(args);
    // Stacks count too, and so their number must not depend on the machine.
    command.env_clear().env("TOKIO_WORKER_THREADS", "2").current_dir(repository()).kill_on_drop(true);
    command
}

async fn serve(world: &mut World) -> Daemon {
    let daemon = Daemon::start(&mut capped(&["serve", "--listen", "127.0.0.1:0"]));
    let url = format!("http://{}", daemon.said("serving gRPC on ").await);
    world.service = Replica { client: Client::new(&url, false).unwrap(), url, ..world.service.clone() };
    daemon
}

/// Sends these bytes as the message of a Reconcile. `None` if the call is let in.
async fn refusal(world: &World, encoding: &str, message: &[u8]) -> Option<Status> {
    let length = u32::try_from(message.len()).unwrap().to_be_bytes();
    let client = reqwest::Client::builder().no_proxy().http2_prior_knowledge().build().unwrap();
    let request = client
        .post(format!("{}/trowel.v1.InfrastructureActuator/Reconcile", world.service.url))
        .header("content-type", "application/grpc")
        .header("grpc-encoding", encoding)
        .body([&[u8::from(encoding != "identity")][..], &length, message].concat());
    Status::from_header_map(request.send().await.unwrap().headers())
}

async fn assert_refused(world: &World, encoding: &str, message: &[u8], code: Code, saying: &str) {
    let status = refusal(world, encoding, message).await.unwrap();
    assert_eq!(status.code(), code, "{status}");
    assert_contains(status.message(), saying);
}

/// A protobuf field that holds a string or a message.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    let mut header = vec![number << 3 | 2];
    prost::encode_length_delimiter(content.len(), &mut header).unwrap();
    [&header, content].concat()
}

/// A Struct of one field, whose key is empty.
fn object(value: &[u8]) -> Vec<u8> {
    field(1, &field(2, value))
}

/// To append to a request: this list in its Infrastructure.
fn list_of(value: &[u8], count: usize) -> Vec<u8> {
    field(1, &object(&field(6, &field(1, value).repeat(count))))
}

/// Unfinished, so that a gigabyte costs no more to make than a megabyte.
fn gzip_bomb() -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    let [first, _] = [(); 2].map(|()| {
        encoder.write_all(&[b' '; MIB]).and_then(|()| encoder.flush()).unwrap();
        encoder.get_ref().len()
    });
    [encoder.get_ref(), &encoder.get_ref()[first..].repeat(2048)[..]].concat()
}

#[tokio::test]
async fn a_message_that_is_too_large_too_deep_or_compressed_is_refused() {
    let mut world = World::simulated().await;
    let _service = serve(&mut world).await;
    let large = vec![0; MAX_MESSAGE_BYTES + 1];
    assert_refused(&world, "identity", &large, Code::OutOfRange, &MAX_MESSAGE_BYTES.to_string()).await;
    let deep = (0..10_000).fold(Vec::new(), |inner, _| field(6, &field(1, &inner)));
    assert_refused(&world, "identity", &list_of(&deep, 100), Code::InvalidArgument, "recursion limit").await;
    assert_refused(&world, "gzip", &gzip_bomb(), Code::Unimplemented, "gzip").await;
    world.reconcile().await;
}

#[tokio::test]
async fn messages_that_would_swell_are_refused_and_one_that_just_fits_is_served() {
    let mut world = World::simulated().await;
    let _service = serve(&mut world).await;
    let room = MAX_MESSAGE_BYTES - 100;
    let tiny_map = field(5, &field(1, &[]));
    let swelling = [
        list_of(&[], room / 2),
        list_of(&tiny_map, room / 6),
        // Empty queries and empty Secrets, in `observed`.
        field(3, &field(3, &[]).repeat(room / 2)),
        field(3, &field(2, &[]).repeat(room / 2)),
    ];
    let limit = format!("limit of {MAX_MESSAGE_PARTS}");
    join_all(swelling.iter().map(|it| assert_refused(&world, "identity", it, Code::OutOfRange, &limit))).await;

    // It claims to end before the list in it does, which prost notices only afterwards.
    let overrun = [&[1 << 3 | 2, 6][..], &object(&field(6, &field(1, &tiny_map).repeat(room / 6)))].concat();
    assert_refused(&world, "identity", &overrun, Code::InvalidArgument, "not valid protobuf").await;

    let with_maps = |count| [world.neighbour().shoot.request().encode_to_vec(), list_of(&tiny_map, count)].concat();
    assert_refused(&world, "identity", &with_maps(MAX_MESSAGE_PARTS / 3 - 1000), Code::OutOfRange, "memoryBudget")
        .await;
    assert_eq!(refusal(&world, "identity", &with_maps(130_000)).await.map(|status| status.to_string()), None);
    world.reconcile().await;
}

#[tokio::test]
async fn a_machine_state_that_would_swell_is_refused() {
    let mut nodes = Nodes::simulated().await;
    let _service = serve(&mut nodes.world).await;
    let mut tiny_maps = GzEncoder::new(Vec::new(), Compression::fast());
    let start = r#"{"machineDeployments":{"d":{"machines":[{"spec":{"a":["#;
    tiny_maps.write_all((start.to_owned() + &r#"{"":0},"#.repeat(2_000_000)).as_bytes()).unwrap();
    for (packed, saying) in [(gzip_bomb(), "limit of 64 MiB"), (tiny_maps.finish().unwrap(), "limit of 1000000 values")]
    {
        nodes.start_on_another_seed(json!({"state": BASE64_STANDARD.encode(packed)}));
        assert_contains(format!("{:?}", nodes.ask(Restore).await.outcome.result), saying);
    }
    nodes.world.reconcile().await;
}

#[tokio::test]
async fn a_terraform_state_that_would_swell_counts_as_damaged() {
    let mut world = World::simulated().await;
    let _service = serve(&mut world).await;
    let file = format!(r#"{{"version":4,"resources":[{}0]}}"#, r#"{"":0},"#.repeat(2_000_000));
    world.shoot.others = world.shoot.terraformer_objects(&file);
    assert_contains(world.call(Reconcile).await.warnings(), "Terraformer's state is damaged");
}

#[tokio::test]
async fn an_endless_reply_from_a_cloud_is_a_passing_fault() {
    let mut world = World::simulated().await;
    let _service = serve(&mut world).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut victim = world.neighbour();
    victim.shoot.profile(json!({"keystoneURL": format!("http://{}/v3", listener.local_addr().unwrap())}));
    let endless = async || Body::from_stream(stream::repeat(Ok::<_, Infallible>(Bytes::from(vec![b' '; MIB]))));
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(endless)).into_future());

    let reply = victim.send(Reconcile, victim.as_shim(Reconcile).await).await;
    assert_contains(format!("{:?}", reply.outcome.result), "the reply is over the limit of 16777216 bytes");
    world.reconcile().await;
}

#[tokio::test]
async fn a_reply_that_would_swell_is_a_passing_fault() {
    let mut world = World::simulated().await;
    let _service = serve(&mut world).await;
    world.answer("GET", "/routers", 200, format!("[{}0]", r#"{"":0},"#.repeat(2_000_000)).into());
    world.reconcile_fails("ERR_RETRYABLE_INFRA_DEPENDENCIES", "too intricate").await;
}

#[tokio::test]
async fn the_command_line_refuses_a_file_that_would_swell() {
    let doubling: String = (0..40).map(|n| format!("a{}: &a{0} [*a{n}, *a{n}]\n", n + 1)).collect();
    let files = [
        (format!("a0: &a0 x\n{doubling}"), "too large"),
        (format!("a: &a {}\nb: [{}]", "x".repeat(MIB), "*a,".repeat(4000)), "too large"),
        (format!("{{}} [{}0]", r#"{"":0},"#.repeat(4_000_000)), "standard input"),
        (format!("[{}0]", r#"{"":0},"#.repeat(4_000_000)), "too large"),
        ("- ".repeat(MIB), "nested more than 30 levels"),
        ("[".repeat(MIB), "recursion limit"),
        (" ".repeat(MAX_MESSAGE_BYTES + 1), "larger than the limit of 32 MiB"),
    ];
    for (file, saying) in files {
        let ran = run(&mut capped(&["plan", "-f", "-"]), &file).await;
        assert!(ran.code.is_some_and(|code| code != 0), "{}", ran.stderr);
        assert_contains(ran.stderr, saying);
    }
}
