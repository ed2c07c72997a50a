//! Merges sorted layers of the index into one sequence.

use melra_core::store::{Order, StoreError};

use super::{Row, Rows};

/// Merges `layers`, which are sorted in `order` and listed newest first. Each key comes once, from its newest layer.
pub(super) fn merge(layers: Vec<Rows<'_>>, order: Order) -> impl Iterator<Item = Result<Row, StoreError>> {
    let mut layers: Vec<_> = layers.into_iter().map(Iterator::peekable).collect();
    let comes_before = move |key: &[u8], other: &[u8]| match order {
        Order::Ascending => key < other,
        Order::Descending => key > other,
    };

    std::iter::from_fn(move || {
        let mut first: Option<(usize, &[u8])> = None;
        for (number, layer) in layers.iter_mut().enumerate() {
            match layer.peek() {
                Some(Err(error)) => return Some(Err(error.clone())),
                Some(Ok((key, _))) if first.is_none_or(|(_, first_key)| comes_before(key, first_key)) => {
                    first = Some((number, key));
                }
                Some(Ok(_)) | None => {}
            }
        }

        let (number, _) = first?;
        let row = layers[number].next()?;
        if let Ok((key, _)) = &row {
            for older_layer in &mut layers[number + 1..] {
                older_layer.next_if(|older| older.as_ref().is_ok_and(|(older_key, _)| older_key == key));
            }
        }
        Some(row)
    })
}
