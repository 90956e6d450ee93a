//! Prints the SHA-256 of each file, in order. Several are read at once, and they are hashed on every core.
//!
//! `cargo run --release --example async_checksums -- photos/*`

use anyhow::Context;
use sha2::{Digest, Sha256};
use std::path::PathBuf;
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};

#[repara::pipeline]
async fn checksums(paths: &[PathBuf], output: &mut (impl AsyncWrite + Unpin + Send)) -> anyhow::Result<()> {
    #[stream]
    for path in paths {
        #[farm(8)]
        let bytes = tokio::fs::read(path).await.with_context(|| format!("cannot read {path:?}"))?;
        #[farm]
        let hash: String = Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
        output.write_all(format!("{hash}  {path:?}\n").as_bytes()).await?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let paths = Vec::from_iter(std::env::args_os().skip(1).map(PathBuf::from));
    let mut output = BufWriter::new(tokio::io::stdout());
    let result = checksums(&paths, &mut output).await;
    output.flush().await?;
    result
}

#[tokio::test]
async fn the_first_missing_file_ends_the_list() {
    let folder = tempfile::tempdir().unwrap();
    let [present, missing, later] = ["abc", "missing", "later"].map(|name| folder.path().join(name));
    std::fs::write(&present, "abc").unwrap();
    let mut output = Vec::new();
    let error = checksums(&[present.clone(), missing.clone(), present.clone(), later], &mut output).await.unwrap_err();
    // The hash is the first example of FIPS 180-2.
    let expected = format!("ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad  {present:?}\n");
    assert_eq!((String::from_utf8(output).unwrap(), error.to_string()), (expected, format!("cannot read {missing:?}")));
}
