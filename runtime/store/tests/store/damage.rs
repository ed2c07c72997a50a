//! Tests of a log whose files were deleted, cut short or overwritten.

use std::{fs, path::Path};

use melra_core::store::{Store, StoreError};
use melra_store::Problem;

use crate::fixture::*;

const FIRST: &str = "store/log/00000001";
const SECOND: &str = "store/log/00000002";
const THIRD: &str = "store/log/00000003";

/// Returns a closed home with a few rows, each from a commit of its own, and the log's length after each commit.
async fn home_with_rows(rows: u8) -> (TestHome, Vec<usize>) {
    let home = TestHome::new();
    let mut lengths = Vec::new();
    for row in 0..rows {
        let store = home.open();
        store.commit(commit([put(format!("row/{row}"), patterned_bytes(70, row))])).await.unwrap();
        store.close().await;
        lengths.push(fs::read(home.join(FIRST)).unwrap().len());
    }
    (home, lengths)
}

/// Asserts that reading everything fails, that the error and a check both name `file`, and that the log is left alone.
async fn assert_named(home: &TestHome, file: &str, case: &str) -> (u64, Problem) {
    let file = home.join(file);
    let bytes_before = fs::read(&file).ok();
    let store = home.open();
    let error = all_rows(&store).await.map(|rows| rows.len());
    let names_file = |detail: &str| detail.contains(file.to_str().unwrap());
    assert!(matches!(&error, Err(StoreError::Damaged { detail }) if names_file(detail)), "{case}: {error:?}");

    let damage = store.check().await.unwrap().damage.remove(0);
    store.close().await;
    assert_eq!(damage.file, file, "{case}");
    assert!(fs::read(&file).ok() == bytes_before, "{case}: the log was changed");
    (damage.offset, damage.problem)
}

#[tokio::test]
async fn every_flipped_byte_and_every_cut_is_named() {
    let (home, lengths) = home_with_rows(2).await;
    let whole = fs::read(home.join(FIRST)).unwrap();
    for offset in 0..whole.len() {
        edit_file(&home.join(FIRST), |bytes| bytes[offset] ^= 1 << (offset % 8));
        let part_start = [0, 24, lengths[0]].into_iter().rfind(|start| *start <= offset).unwrap();
        assert_eq!(assert_named(&home, FIRST, &format!("flip at {offset}")).await.0, part_start as u64);

        fs::write(home.join(FIRST), &whole[..offset]).unwrap();
        assert_eq!(assert_named(&home, FIRST, &format!("cut at {offset}")).await, (offset as u64, Problem::CutShort));
        fs::write(home.join(FIRST), &whole).unwrap();
    }
    assert_eq!(all_rows(&home.open()).await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_damaged_frame_that_the_index_covers_spoils_only_its_own_keys() {
    let home = TestHome::new();
    let store = home.open();
    store.commit(commit([put("large", patterned_bytes(99_000, 0)), put("other", [7; 100])])).await.unwrap();
    store.close().await;
    edit_file(&home.join(FIRST), |bytes| bytes[50_000] ^= 1);
    assert_eq!(assert_named(&home, FIRST, "covered").await, (24, Problem::Frame));

    let store = home.open();
    assert_eq!(read_value(&store, "other").await.unwrap(), [7; 100]);
    assert!(matches!(store.reclaim().await, Err(StoreError::Damaged { .. })));
    assert!(matches!(store.back_up(&home.join("backup")).await, Err(StoreError::Damaged { .. })));
    assert!(!home.join("backup").exists());
    store.close().await;

    fs::remove_dir_all(home.join("store/index")).unwrap();
    assert!(matches!(home.open().get("other").await, Err(StoreError::Damaged { .. })));
}

#[tokio::test]
async fn a_segment_that_is_missing_cut_or_changed_is_named() {
    let home = TestHome::new();
    let store = home.open();
    for key in ["a", "b"] {
        store.commit(commit([put(key, patterned_bytes(33 << 20, 0))])).await.unwrap();
    }
    store.commit(commit([put("c", "")])).await.unwrap();
    store.close().await;

    type Damage = fn(&Path);
    let cut_to_header: Damage = |path| fs::File::options().write(true).open(path).unwrap().set_len(24).unwrap();
    let cases: [(Damage, Problem); 3] = [
        (|path| fs::remove_file(path).unwrap(), Problem::Missing),
        (cut_to_header, Problem::CutShort),
        (|path| edit_file(path, |bytes| bytes[15] ^= 1), Problem::SegmentHeader),
    ];
    for segment in [FIRST, SECOND, THIRD] {
        let whole = fs::read(home.join(segment)).unwrap();
        for (damage, problem) in cases {
            damage(&home.join(segment));
            assert_eq!(assert_named(&home, segment, segment).await.1, problem);
            fs::write(home.join(segment), &whole).unwrap();
        }
    }

    // An index that is started while a segment is missing must not hide that segment once it is back.
    fs::remove_dir_all(home.join("store/index")).unwrap();
    fs::rename(home.join(FIRST), home.join("aside")).unwrap();
    assert_named(&home, FIRST, "no index").await;
    fs::rename(home.join("aside"), home.join(FIRST)).unwrap();
    assert_eq!(all_rows(&home.open()).await.unwrap().len(), 3);
}

#[tokio::test]
async fn a_segment_of_another_store_is_named() {
    let ((home, _), (other_home, _)) = (home_with_rows(1).await, home_with_rows(2).await);
    fs::copy(other_home.join(FIRST), home.join(FIRST)).unwrap();
    assert_eq!(assert_named(&home, FIRST, "foreign").await, (0, Problem::SegmentHeader));
}

#[tokio::test]
async fn a_group_past_the_mark_is_vouched_for_once_it_has_been_served() {
    let (home, lengths) = home_with_rows(1).await;
    let old_mark = fs::read(home.join("store/synced")).unwrap();
    let store = home.open();
    store.commit(commit([put("late", "")])).await.unwrap();
    store.close().await;
    fs::write(home.join("store/synced"), old_mark).unwrap();

    home.holder().await.close().await;
    edit_file(&home.join(FIRST), |bytes| bytes[lengths[0] + 20] ^= 1);
    assert_eq!(assert_named(&home, FIRST, "served").await, (lengths[0] as u64, Problem::Frame));
}

#[tokio::test]
async fn a_missing_log_is_not_replaced_by_an_empty_one() {
    let (home, _) = home_with_rows(1).await;
    fs::remove_dir_all(home.join("store/log")).unwrap();
    assert_eq!(assert_named(&home, FIRST, "folder deleted").await, (0, Problem::Missing));
    assert!(!home.join("store/log").exists());
}

/// A power cut can leave the mark behind the log. Without the mark, only the log itself tells damage from a crash.
#[tokio::test]
async fn without_the_mark_a_later_group_shows_that_a_bad_frame_was_acknowledged() {
    let (home, lengths) = home_with_rows(3).await;
    fs::remove_file(home.join("store/synced")).unwrap();
    edit_file(&home.join(FIRST), |bytes| bytes[lengths[0] + 2] ^= 1);
    assert_eq!(assert_named(&home, FIRST, "no mark").await, (lengths[0] as u64, Problem::Frame));
}

#[tokio::test]
async fn an_unfinished_group_is_left_out_whole_and_never_comes_back() {
    let (home, lengths) = home_with_rows(1).await;
    let before = home.copy();
    let store = home.open();
    let halves = ["first", "second"].map(|key| put(key, patterned_bytes(20_000, 0)));
    store.commit(commit(halves)).await.unwrap();
    store.close().await;

    // The group's first frame, its second, or the end of the file did not reach the disk.
    type Tear = fn(&mut Vec<u8>, usize);
    let tears: [Tear; 3] = [
        |log, start| log[start..start + 512].fill(0),
        |log, start| log[start + 30_000..start + 30_512].fill(0),
        |log, start| log.truncate(start + 30_000),
    ];
    for tear in tears {
        let crashed = before.copy();
        fs::copy(home.join(FIRST), crashed.join(FIRST)).unwrap();
        edit_file(&crashed.join(FIRST), |log| tear(log, lengths[0]));

        let store = crashed.open();
        assert_eq!(all_rows(&store).await.unwrap().len(), 1);
        store.commit(commit([put("later", "")])).await.unwrap();
        assert!(fs::read(crashed.join(FIRST)).unwrap().len() < lengths[0] + 200);
        store.close().await;
        assert_eq!(all_rows(&crashed.open()).await.unwrap().len(), 2);
    }
}

#[tokio::test]
async fn cutting_the_log_at_the_damage_accepts_the_loss() {
    let (home, lengths) = home_with_rows(3).await;
    edit_file(&home.join(FIRST), |bytes| bytes[lengths[0] + 30] ^= 1);
    let (offset, _) = assert_named(&home, FIRST, "flipped").await;

    edit_file(&home.join(FIRST), |bytes| bytes.truncate(offset as usize));
    fs::remove_file(home.join("store/synced")).unwrap();
    fs::remove_dir_all(home.join("store/index")).unwrap();
    assert_eq!(all_rows(&home.open()).await.unwrap().len(), 1);
}
