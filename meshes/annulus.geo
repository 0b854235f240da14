// The ring between the radii 0.5 and 1 about the origin.
SetFactory("OpenCASCADE");
Circle(1) = {0, 0, 0, 1};
Circle(2) = {0, 0, 0, 0.5};
Curve Loop(1) = {1};
Curve Loop(2) = {2};
Plane Surface(1) = {1, 2};
Physical Surface("annulus", 1) = {1};
Physical Curve("outer", 1) = {1};
Physical Curve("inner", 2) = {2};
Mesh.MinimumCircleNodes = 10;
