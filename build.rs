//! Generates the wire API for `trowel-api`, which links to this file and to `proto/`.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let services = ["cluster", "infrastructure", "inventory", "leftovers", "providers", "runs", "worker"];
    let files = services.map(|name| format!("trowel/v1/{name}.proto"));
    let descriptors = protox::compile(files, ["proto"])?;
    let encoded = descriptors.encode_to_vec();
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), &encoded)?;

    let mut config = tonic_prost_build::Config::new();
    config.enable_type_names();
    tonic_prost_build::configure()
        .compile_well_known_types(true)
        .extern_path(".google.protobuf", "::pbjson_types")
        .extern_path(".google.protobuf.Struct", "crate::json::Struct")
        .skip_debug([".trowel.v1.Secret", ".trowel.v1.ClusterRequest"])
        // Few changes have one, and an outcome may hold thousands of changes.
        .boxed(".trowel.v1.Change.record")
        .codec_path("crate::codec::Codec")
        .compile_fds_with_config(descriptors, config)?;
    pbjson_build::Builder::new().register_descriptors(&encoded)?.build(&[".trowel.v1"])?;
    Ok(())
}
