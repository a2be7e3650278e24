//! Background work that ends with its owner.

use tokio::task::JoinHandle;

pub struct Task<T>(pub JoinHandle<T>);

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
