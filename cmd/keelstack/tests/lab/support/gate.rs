//! Keeps the lab from being overrun: a test that boots nodes runs alone, and others two at a time.

use std::{
    cell::RefCell,
    sync::{Arc, Condvar, Mutex, Weak},
};

pub const ALL_SLOTS: usize = 2;

static FREE: Mutex<usize> = Mutex::new(ALL_SLOTS);
static FREED: Condvar = Condvar::new();

thread_local! {
    static HELD: RefCell<Weak<Turn>> = const { RefCell::new(Weak::new()) };
}

pub struct Turn {
    slots: usize,
}

impl Turn {
    /// Waits for `slots`. A test that has a turn already goes on in it, so its second project cannot deadlock.
    pub fn take(slots: usize) -> Arc<Self> {
        if let Some(held) = HELD.with_borrow(Weak::upgrade) {
            assert!(held.slots >= slots, "make the project that boots nodes first");
            return held;
        }
        *FREED.wait_while(FREE.lock().unwrap(), |free| *free < slots).unwrap() -= slots;
        let turn = Arc::new(Self { slots });
        HELD.set(Arc::downgrade(&turn));
        turn
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *FREE.lock().unwrap() += self.slots;
        FREED.notify_all();
    }
}
