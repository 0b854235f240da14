// The square [-1, 1]^2 without its lower right quarter.
Point(1) = {0, 0, 0};
Point(2) = {1, 0, 0};
Point(3) = {1, 1, 0};
Point(4) = {-1, 1, 0};
Point(5) = {-1, -1, 0};
Point(6) = {0, -1, 0};
For side In {1:6}
  Line(side) = {side, side % 6 + 1};
EndFor
Curve Loop(1) = {1:6};
Plane Surface(1) = {1};
Physical Surface("lshape", 1) = {1};
Physical Curve("outer", 1) = {2:5};
Physical Curve("inner", 2) = {6, 1};
