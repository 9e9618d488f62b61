// Allocates through a trait method, whose mangled name is full of escapes.
mod store {
    pub trait Keep {
        fn keep(&self);
    }

    pub struct Shelf;

    impl Keep for Shelf {
        #[inline(never)]
        fn keep(&self) {
            let block = vec![1u8; 100_001];
            println!("{:p}", block.as_ptr());
            std::mem::forget(block);
        }
    }
}

fn main() {
    store::Keep::keep(&store::Shelf);
    println!("kept");
}
