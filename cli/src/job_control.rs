//! Hands the store over before a terminal stops this process, as on Ctrl-Z, and rejoins once it runs again.
//!
//! A thread of its own does this, because the runtime's thread may be blocked on the very terminal that stops it.

#![expect(unsafe_code, reason = "no safe interface gives a signal its default action back for one delivery")]

use std::{
    io::{self, PipeReader, PipeWriter, Read, Write},
    mem, ptr,
    sync::{
        OnceLock,
        atomic::{AtomicI32, Ordering},
    },
    thread,
    time::Duration,
};

use libc::c_int;
use melra_store::HandOver;

/// Ctrl-Z sends the first. The others stop a background job that reads its terminal or writes to it.
const STOP_SIGNALS: [c_int; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
const NO_SIGNAL: c_int = 0;
/// A store that cannot be closed in this time, as on a hung disk, does not keep the process from stopping.
const HAND_OVER_TIMEOUT: Duration = Duration::from_secs(10);

/// The stop signal that has arrived, and that no SIGCONT has overruled since.
static REQUESTED_STOP: AtomicI32 = AtomicI32::new(NO_SIGNAL);
/// A byte on this pipe wakes the thread.
static WAKE_THREAD: OnceLock<PipeWriter> = OnceLock::new();

/// Takes the stop signals over for the rest of the process.
pub(crate) fn hand_over_before_stopping() -> io::Result<()> {
    let (reader, writer) = io::pipe()?;
    WAKE_THREAD.get_or_init(|| writer);
    thread::Builder::new().name("job-control".into()).spawn(|| stop_on_request(reader))?;

    set_action(libc::SIGCONT, handler_address());
    for signal in STOP_SIGNALS {
        // A parent that has its children ignore a signal does not want them stopped by it.
        if set_action(signal, handler_address()) == libc::SIG_IGN {
            set_action(signal, libc::SIG_IGN);
        }
    }
    Ok(())
}

/// The signal handler. It uses only an atomic and `write`, which are safe there.
extern "C" fn note_signal(signal: c_int) {
    if signal == libc::SIGCONT {
        REQUESTED_STOP.store(NO_SIGNAL, Ordering::SeqCst);
        return;
    }
    // A background job that reads its terminal gets SIGTTIN over and over, and must not fill the pipe.
    let is_new_request = REQUESTED_STOP.swap(signal, Ordering::SeqCst) == NO_SIGNAL;
    if is_new_request && let Some(mut pipe) = WAKE_THREAD.get() {
        let _ = pipe.write(&[0]);
    }
}

fn handler_address() -> libc::sighandler_t {
    note_signal as extern "C" fn(c_int) as libc::sighandler_t
}

fn stop_on_request(mut wake_ups: PipeReader) {
    while wake_ups.read_exact(&mut [0]).is_ok() {
        if REQUESTED_STOP.load(Ordering::SeqCst) == NO_SIGNAL {
            continue;
        }
        let _hand_over = HandOver::begin(HAND_OVER_TIMEOUT);
        // A SIGCONT that came during the hand-over has withdrawn the request.
        let signal = REQUESTED_STOP.load(Ordering::SeqCst);
        if signal != NO_SIGNAL {
            take_default_action(signal);
        }
    }
}

/// Stops the process as `signal` does by default, and returns once it runs again. In a process group that no shell
/// could resume, the default is to do nothing.
fn take_default_action(signal: c_int) {
    // The signal is made pending before its action changes. If another delivery then stops the process first, the
    // SIGCONT that follows discards this one, so the process does not stop twice.
    set_thread_mask(libc::SIG_BLOCK, signal);
    // SAFETY: `raise` takes no pointer.
    unsafe { libc::raise(signal) };
    set_action(signal, libc::SIG_DFL);
    set_thread_mask(libc::SIG_UNBLOCK, signal);

    REQUESTED_STOP.store(NO_SIGNAL, Ordering::SeqCst);
    set_action(signal, handler_address());
}

/// Sets what `signal` does, and returns what it did before.
fn set_action(signal: c_int, action: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: zeroes are a valid `sigaction`, both pointers are to live values, and `note_signal` is safe as a handler.
    unsafe {
        let mut new: libc::sigaction = mem::zeroed();
        let mut old: libc::sigaction = mem::zeroed();
        new.sa_sigaction = action;
        new.sa_flags = libc::SA_RESTART;
        // No handler interrupts another, so a stop and a SIGCONT are noted in the order in which they came.
        libc::sigfillset(&mut new.sa_mask);
        libc::sigaction(signal, &new, &mut old);
        old.sa_sigaction
    }
}

/// Blocks or unblocks `signal` in the calling thread.
fn set_thread_mask(how: c_int, signal: c_int) {
    // SAFETY: the set is initialised before it is read, and the old mask may be null.
    unsafe {
        let mut signals: libc::sigset_t = mem::zeroed();
        libc::sigemptyset(&mut signals);
        libc::sigaddset(&mut signals, signal);
        libc::pthread_sigmask(how, &signals, ptr::null_mut());
    }
}
