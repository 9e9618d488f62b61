//! Indexes words on a linked jemalloc, prints what jemalloc says is allocated, and keeps it all.
use std::alloc::{GlobalAlloc, Layout};
use std::collections::{BTreeMap, HashMap};

extern "C" {
    fn mallocx(size: usize, flags: i32) -> *mut u8;
    fn rallocx(block: *mut u8, size: usize, flags: i32) -> *mut u8;
    fn sdallocx(block: *mut u8, size: usize, flags: i32);
    fn mallctl(name: *const u8, old: *mut usize, old_size: *mut usize, new: *mut usize, size: usize) -> i32;
}

struct Jemalloc;

unsafe impl GlobalAlloc for Jemalloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        mallocx(layout.size(), layout.align().trailing_zeros() as i32)
    }
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        rallocx(block, size, layout.align().trailing_zeros() as i32)
    }
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        sdallocx(block, layout.size(), layout.align().trailing_zeros() as i32)
    }
}

#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

fn index(shard: u64) -> BTreeMap<String, HashMap<u64, Vec<u64>>> {
    let mut words = BTreeMap::<String, HashMap<u64, Vec<u64>>>::new();
    for place in 0..400_000 {
        let word = format!("word {:024}", (place * 7919 + shard) % 5003);
        words.entry(word).or_default().entry(place % 7).or_default().push(place);
    }
    words
}

fn main() {
    let workers: Vec<_> = (0..4).map(|shard| std::thread::spawn(move || index(shard))).collect();
    std::mem::forget(workers.into_iter().map(|worker| worker.join().unwrap()).collect::<Vec<_>>());
    let (mut value, mut size) = (1, 8);
    unsafe {
        mallctl(b"epoch\0".as_ptr(), &mut value, &mut size, &mut value, 8);
        mallctl(b"stats.allocated\0".as_ptr(), &mut value, &mut size, std::ptr::null_mut(), 0);
    }
    println!("{}", value);
}
