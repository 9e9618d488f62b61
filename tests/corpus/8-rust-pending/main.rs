// A broker thread keeps each message until it is acknowledged, and every other one never is.
use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::Duration;

struct Broker {
    pending: BTreeMap<u32, Vec<String>>,
}

impl Broker {
    fn publish(&mut self, id: u32, text: &str) {
        let parts = text.split(' ').map(str::to_owned).collect();
        self.pending.insert(id, parts); // Leak: nothing expires.
    }
}

fn main() {
    let (sender, receiver) = mpsc::sync_channel::<(u32, String)>(64);
    std::thread::spawn(move || {
        let mut broker = Broker { pending: BTreeMap::new() };
        for (id, text) in receiver {
            broker.publish(id, &text);
            if id % 2 == 0 {
                broker.pending.remove(&id);
            }
        }
    });
    for id in 0..24000 {
        sender.send((id, format!("{id:0100} {id:0120} {id:080}"))).unwrap();
        if id % 20 == 0 {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    std::thread::sleep(Duration::from_millis(50));
    println!("sent 24000");
    std::process::exit(0);
}
