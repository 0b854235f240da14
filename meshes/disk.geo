// The disk of radius 1 about the origin.
SetFactory("OpenCASCADE");
Disk(1) = {0, 0, 0, 1};
Physical Surface("disk", 1) = {1};
Physical Curve("outer", 1) = {1};
Mesh.MinimumCircleNodes = 8;
