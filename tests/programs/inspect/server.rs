// Fills Rust's standard containers, and waits for the end of its input.
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io::Read;
use std::sync::{Arc, Mutex};

struct Session {
    user: String,
    body: Vec<u8>,
    note: Option<Box<Note>>,
}

struct Note {
    lines: [u64; 10],
}

struct Server {
    sessions: HashMap<u64, Session>,
    log: Vec<String>,
    queue: VecDeque<Box<Note>>,
    index: BTreeMap<u64, String>,
}

fn main() {
    let server = Arc::new(Mutex::new(Server {
        sessions: HashMap::new(),
        log: Vec::new(),
        queue: VecDeque::new(),
        index: BTreeMap::new(),
    }));
    for number in 0..1000 {
        let mut server = server.lock().unwrap();
        let note = || Box::new(Note { lines: [number; 10] });
        let session = Session { user: format!("user {number}"), body: vec![1; 500], note: Some(note()) };
        server.sessions.insert(number, session);
        server.log.push(format!("line {number:100}"));
        server.queue.push_back(note());
        server.index.insert(number, format!("entry {number:50}"));
    }
    std::hint::black_box(&server);
    println!("ready");
    let _ = std::io::stdin().read(&mut [0]);
    std::hint::black_box(&server);
}
