//! Grows Rust's containers. Only the functions named own_* deserve blame.
use std::collections::{BTreeMap, HashMap};

/// Debian 12's Rust has no std::hint::black_box.
fn black_box<T>(value: T) -> T {
    unsafe { std::arch::asm!("/* {} */", in(reg) &value) };
    value
}

#[inline(never)]
fn own_vector(items: &mut Vec<u64>, id: u64) {
    items.push(id);
    black_box(items);
}

#[inline(never)]
fn own_hash_map(names: &mut HashMap<u64, String>, id: u64) {
    names.insert(id, format!("name {id:>100}"));
    black_box(names);
}

#[inline(never)]
fn own_tree(tree: &mut BTreeMap<u64, String>, id: u64) {
    tree.insert(id, black_box("some text").to_string().repeat(10));
    black_box(tree);
}

#[inline(never)]
fn own_box(id: u64) {
    black_box(Box::leak(Box::new([id; 16])));
    black_box((0..id % 50).map(|n| n.to_string()).collect::<Vec<_>>());
}

fn main() {
    let (mut items, mut names, mut tree) = (Vec::new(), HashMap::new(), BTreeMap::new());
    for id in 0..1000 {
        own_vector(&mut items, id);
        own_hash_map(&mut names, id);
        own_tree(&mut tree, id);
        own_box(id);
    }
}
