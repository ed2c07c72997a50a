//! Tests of the vault, which seals values and makes digests with the home's key.

use melra_core::store::Vault;
use melra_store::LocalStore;

use crate::{fixture::TestHome, home::KEY};

#[tokio::test]
async fn a_sealed_value_opens_only_unaltered_with_its_label_and_key() {
    let vault = TestHome::new().open().vault();
    let other = TestHome::new().open().vault();
    let sealed = vault.seal("task/1", b"secret").unwrap();
    assert_eq!(vault.open("task/1", &sealed).unwrap(), b"secret");
    assert_ne!(vault.seal("task/1", b"secret").unwrap(), sealed);
    assert!(vault.open("task/2", &sealed).is_err() && other.open("task/1", &sealed).is_err());
    for position in 0..sealed.len() {
        let mut altered = sealed.clone();
        altered[position] ^= 1;
        assert!(vault.open("task/1", &altered).is_err() && vault.open("task/1", &sealed[..position]).is_err());
    }
    assert_eq!(format!("{vault:?}"), "HomeKey(..)");
}

#[tokio::test]
async fn a_long_value_is_compressed_and_cannot_pass_for_one_that_is_not() {
    let vault = TestHome::new().open().vault();
    let plain = "a line of output\n".repeat(1000);
    let mut sealed = vault.seal("output/1", plain.as_bytes()).unwrap();
    assert!(sealed.len() < 300, "{}", sealed.len());
    assert_eq!(vault.open("output/1", &sealed).unwrap(), plain.as_bytes());
    sealed[0] = 1;
    assert!(vault.open("output/1", &sealed).is_err());
}

/// Digests are stored, so they may never change. This one was worked out with Python's `hmac`.
#[tokio::test]
async fn digests_are_stable_and_keep_purpose_apart_from_data() {
    let vault = LocalStore::open(&TestHome::new().path, Some(KEY)).unwrap().vault();
    assert_eq!(vault.digest("ab", b"c"), "3497bba59ab889039aba523a66d78fbee2360d783698de0af38478a210fc9dab");
    assert_ne!(vault.digest("a", b"bc"), vault.digest("ab", b"c"));
}
