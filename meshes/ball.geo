// The ball of radius 1 about the origin.
SetFactory("OpenCASCADE");
Sphere(1) = {0, 0, 0, 1};
Physical Volume("ball", 1) = {1};
Physical Surface("outer", 1) = {1};
