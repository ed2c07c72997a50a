//! Tests of creating a home, and of the key and format checks that opening one must pass.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use melra_core::store::{Store, StoreError, Vault};
use melra_store::{LocalStore, footprint};

use crate::fixture::*;

/// A valid payload key.
pub(crate) const KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8";

#[tokio::test]
async fn looking_at_a_missing_home_creates_nothing() {
    let home = TestHome::new();
    assert!(LocalStore::open_existing(&home.path, None).unwrap().is_none());
    let missing = footprint(&home.path);
    assert_eq!((missing.exists, missing.bytes, missing.path), (false, 0, home.join("store")));
    assert!(!home.path.exists());

    let store = home.open();
    store.commit(commit([put("key", patterned_bytes(100_000, 0))])).await.unwrap();
    store.close().await;
    assert!(read_value(&LocalStore::open_existing(&home.path, None).unwrap().unwrap(), "key").await.is_some());
    assert!(footprint(&home.path).exists && footprint(&home.path).bytes > 100_000);
}

#[tokio::test]
async fn a_new_home_is_private() {
    let home = TestHome::new();
    let _store = home.holder().await;
    for (name, mode) in [("", 0o700), ("store", 0o700), ("run", 0o700), ("payload.key", 0o600)] {
        assert_eq!(fs::metadata(home.join(name)).unwrap().permissions().mode() & 0o777, mode, "{name}");
    }
}

#[tokio::test]
async fn a_given_key_is_not_written_down_and_may_move_to_the_file() {
    let home = TestHome::new();
    let digest = LocalStore::open(&home.path, Some(KEY)).unwrap().vault().digest("test", b"");
    let file = home.join("payload.key");
    assert!(matches!(LocalStore::open(&home.path, None), Err(StoreError::KeyMismatch { .. })));
    assert!(!file.exists(), "a home with a store got a new key");

    for ending in ["", "\n", "\r\n"] {
        fs::write(&file, format!("{KEY}{ending}")).unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
        assert_eq!(home.open().vault().digest("test", b""), digest);
    }
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    let refusal = LocalStore::open(&home.path, None).unwrap_err();
    assert!(matches!(&refusal, StoreError::KeyInvalid { detail } if detail.contains("chmod 600")), "{refusal}");
}

#[tokio::test]
async fn a_wrong_key_is_refused() {
    let home = TestHome::new();
    home.open().close().await;
    assert!(matches!(LocalStore::open(&home.path, Some(KEY)), Err(StoreError::KeyMismatch { .. })));
    assert!(matches!(LocalStore::open_existing(&home.path, Some(KEY)), Err(StoreError::KeyMismatch { .. })));
}

#[tokio::test]
async fn a_malformed_key_is_refused_without_being_quoted() {
    let home = TestHome::new();
    let spare_bits_set = KEY.replace("Hh8", "Hh9");
    for key in ["", &KEY[..40], &format!("{KEY}="), &format!("{KEY}AAAA"), &KEY.replace('w', "+"), &spare_bits_set] {
        let refusal = LocalStore::open(&home.path, Some(key)).unwrap_err();
        assert!(matches!(&refusal, StoreError::KeyInvalid { detail } if !detail.contains("AAEC")), "{key}: {refusal}");
    }
    assert!(!home.path.exists());
}

#[tokio::test]
async fn a_format_that_is_newer_or_unreadable_is_refused() {
    let home = TestHome::new();
    home.holder().await.close().await;
    let file = home.join("store/format");
    fs::write(&file, "melra store format 3\nsomething new\n").unwrap();
    assert_eq!(LocalStore::open(&home.path, None).unwrap_err(), StoreError::Newer { found: 3, supported: 2 });
    for junk in [&b""[..], b"\xff\x00", b"melra store format 1\n"] {
        fs::write(&file, junk).unwrap();
        assert!(matches!(LocalStore::open(&home.path, None), Err(StoreError::Damaged { .. })));
    }
    fs::remove_file(&file).unwrap();
    assert!(matches!(LocalStore::open(&home.path, None), Err(StoreError::Damaged { .. })));
    assert!(matches!(LocalStore::open_existing(&home.path, None), Err(StoreError::Damaged { .. })));
}

#[test]
fn opening_outside_a_runtime_is_an_error() {
    assert!(matches!(LocalStore::open(&TestHome::new().path, None), Err(StoreError::Unavailable { .. })));
}
