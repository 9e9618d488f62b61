// Allocates through collections, a trait object and a thread.
use std::collections::BTreeMap;

fn work() -> usize {
    let make: Box<dyn Fn(usize) -> String> = Box::new(|i| format!("key-{}", i * 7919 % 1000));
    let mut keys: Vec<String> = (0..500).map(|i| make(i)).collect();
    keys.sort_by_key(|key| key.to_uppercase());
    keys.into_iter().map(|key| (key, vec![0u8; 100])).collect::<BTreeMap<_, _>>().len()
}

fn main() {
    assert_eq!(work(), std::thread::spawn(work).join().unwrap());
}
