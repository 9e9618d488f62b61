--- heapz 1 ---
format = java
resolution = bytes
 1048576 2 @ 0x3 0x4

 0x3 com.a.B.grow (B.java:12)
 0x4 com.a.B.main (B.java:-1)
