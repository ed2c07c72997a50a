//! Before any request, each end shows that it speaks this protocol and has the home's key.
//!
//! Both send a greeting, then a proof that covers both greetings. The greeting keeps its layout in every protocol.

use melra_core::store::StoreError;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    error::unavailable,
    key::{HomeKey, random},
    os::Stream,
    request::Fault,
};

/// Raise it when the encoding of any request, reply or error changes.
const PROTOCOL: u32 = 1;

#[derive(Clone, Copy)]
pub(super) enum Role {
    Holder,
    Guest,
}

/// Returns the other end's pid.
pub(super) async fn perform(stream: &mut Stream, key: &HomeKey, role: Role) -> Result<u32, Fault> {
    let mut ours = random::<40>()?;
    ours[..4].copy_from_slice(&PROTOCOL.to_be_bytes());
    ours[4..8].copy_from_slice(&std::process::id().to_be_bytes());
    let theirs = exchange(stream, &ours).await?;

    let [protocol, pid] = [0, 1].map(|field| u32::from_be_bytes(theirs.as_chunks().0[field]));
    if protocol != PROTOCOL {
        return Err(Fault::Failed(unavailable(format!(
            "process {pid} speaks store protocol {protocol} and this melra speaks {PROTOCOL}; restart the older one"
        ))));
    }

    // The role is part of the proof, so that one cannot be echoed back.
    let (we, they, greetings) = match role {
        Role::Holder => ("holder", "guest", [ours, theirs]),
        Role::Guest => ("guest", "holder", [theirs, ours]),
    };
    let proof = exchange(stream, &key.prove(we, greetings.as_flattened())).await?;
    if !bool::from(proof.ct_eq(&key.prove(they, greetings.as_flattened()))) {
        let detail = format!("process {pid} uses this home with another key; end that process");
        return Err(StoreError::KeyMismatch { detail }.into());
    }
    Ok(pid)
}

async fn exchange<const N: usize>(stream: &mut Stream, ours: &[u8; N]) -> Result<[u8; N], Fault> {
    let mut theirs = [0; N];
    stream.write_all(ours).await.map_err(|_| Fault::HolderGone)?;
    stream.read_exact(&mut theirs).await.map_err(|_| Fault::HolderGone)?;
    Ok(theirs)
}
