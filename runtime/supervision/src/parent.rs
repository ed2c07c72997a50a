//! The actor under which an adapter starts actors of its own.

use ractor::{Actor, ActorCell, ActorRef, SpawnErr};

tokio::task_local! {
    static CURRENT: ActorCell;
}

/// The actor that new children are linked to. When it ends, they are killed.
///
/// An adapter that is used without a kernel has no such actor. Its children then end only when their handles do.
#[derive(Debug, Clone, Default)]
pub struct Parent(Option<ActorCell>);

impl Parent {
    /// The parent that the enclosing [`Parent::scope`] names, or none. An adapter calls this in its constructor.
    pub fn current() -> Self {
        Self(CURRENT.try_with(ActorCell::clone).ok())
    }

    /// Runs `construct` with `actor` as the current parent. The kernel calls an adapter's constructor this way, so
    /// that constructors need no argument for it.
    pub fn scope<T>(actor: ActorCell, construct: impl FnOnce() -> T) -> T {
        CURRENT.sync_scope(actor, construct)
    }

    /// Starts `actor` as a child of this parent.
    pub(crate) async fn spawn<A: Actor>(
        &self,
        actor: A,
        arguments: A::Arguments,
    ) -> Result<ActorRef<A::Msg>, SpawnErr> {
        let (child, _) = match &self.0 {
            Some(parent) => Actor::spawn_linked(None, actor, arguments, parent.clone()).await?,
            None => Actor::spawn(None, actor, arguments).await?,
        };
        Ok(child)
    }
}

impl From<ActorCell> for Parent {
    fn from(actor: ActorCell) -> Self {
        Self(Some(actor))
    }
}
