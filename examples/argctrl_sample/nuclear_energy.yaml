# Model-written sample text. The views in it are nobody's, and its claims are not checked.
pages:
  - title: "Why I changed my mind about reactors"
    paragraphs:
      - >-
        I grew up two valleys away from a pair of cooling towers.
        Anyone who takes the climate seriously should welcome nuclear power, because it can replace coal on an enormous scale.
        We cannot afford to throw away nuclear energy when the climate is warming faster than we can build alternatives.
        Nuclear plants protect the climate through dark, windless winter weeks, when other clean sources have little to give.
        Our climate targets become far easier to reach once nuclear reactors are allowed to carry part of the load.
      - >-
        Nuclear power produces so little waste that decades of spent fuel fit comfortably on one small concrete yard.
        Unlike coal plants, which dump their waste into the sky, nuclear stations responsibly seal and track every bit of theirs.
        Deep repositories in stable rock give nuclear waste a secure home, so disposal is no reason to reject reactors.
        Much of what we call nuclear waste is valuable fuel that can be recycled into still more clean electricity.
      - >-
        Measured by lives lost per unit of electricity, nuclear energy has a safety record that fossil fuels cannot approach.
        Modern nuclear reactors deserve our trust because their passive safety systems cool the core without pumps or operators.
        Independent inspectors and relentless training have made the nuclear industry a model of safety for every other trade.
        Public safety improves whenever a nuclear station replaces a furnace that fills children's lungs with soot.
        Next week's post will describe my tour of the visitor centre.
  - title: "The bill that never stops arriving"
    paragraphs:
      - >-
        The utility board publishes its draft budget on Monday.
        The cost of building nuclear plants overshoots the estimate so regularly that no prudent town should sign up for one.
        Wind and solar farms now deliver electricity at a fraction of the cost of new nuclear reactors.
        When a nuclear project collapses halfway through, households are left paying the cost of power they will never receive.
        Private investors shun nuclear energy because its true cost is bearable only with endless public subsidy.
      - >-
        Nuclear waste stays dangerous for thousands of years, far longer than any government can promise to guard it.
        It is reckless to build more nuclear reactors while the waste from the old ones still has nowhere to go.
        By choosing nuclear power we enjoy the electricity today and hand the poisonous waste to our grandchildren.
        Corroding drums of nuclear waste threaten the groundwater on which farms and villages depend for their survival.
      - >-
        Nuclear plants swallow billions and create remarkably few permanent jobs in return for all that money.
        Insulating homes would provide many more local jobs than pouring the same funds into a nuclear site.
        The best jobs at a nuclear station go to outside specialists, leaving residents with the risk and little else.
        Construction jobs on nuclear projects vanish when the cranes leave, and the host town sinks from boom to bust.
  - title: "Letter: keep the station open"
    paragraphs:
      - >-
        I am writing about the licence hearing reported in last Friday's edition.
        A nuclear station provides skilled, well-paid jobs that can sustain a rural town for three generations.
        Closing our nuclear plant would destroy hundreds of good jobs that no other employer here could replace.
        Welders, electricians and chemists all find secure jobs in nuclear energy without having to leave their home county.
        Because a reactor cannot be shipped overseas, nuclear investment creates jobs that stay in the community.
      - >-
        Once a nuclear plant is built, its low running cost gives customers affordable electricity for many decades.
        Fuel is such a small part of the cost of nuclear power that bills stay steady when gas markets panic.
        Extending the life of a nuclear reactor secures clean power at a lower cost than almost any alternative.
        Reliable nuclear output cuts the total cost of the grid by reducing the need for storage and backup.
      - >-
        Nuclear reactors generate huge amounts of electricity around the clock with almost no carbon emissions at all.
        Shutting nuclear plants early is a mistake, since gas fills the gap and emissions climb straight back up.
        Even with mining and construction counted, the lifetime emissions of nuclear power are as low as those of wind.
        Countries that embraced nuclear energy cut their power sector emissions quickly and have kept them down ever since.
  - title: "Notes from inside the evacuation zone"
    paragraphs:
      - >-
        Every autumn a leaflet with a map of the siren locations comes through our door.
        Nuclear accidents can poison whole regions and drive people from their homes for the rest of their lives.
        However rare they may be, accidents at nuclear plants are too devastating for any society to accept.
        History shows that serious nuclear accidents happen even in rich countries whose experts had declared them impossible.
        No insurer will fully cover nuclear accidents, which tells you how dangerous this technology really is.
      - >-
        Ageing nuclear reactors put public safety at risk as their steel grows brittle and their pipes corrode.
        Nuclear operators cannot be trusted with our safety when every shutdown for repairs eats into their profits.
        In wartime a nuclear plant becomes a hostage, endangering the safety of millions on both sides of the border.
        Regulators are too cosy with the nuclear industry to enforce the safety rules that are supposed to protect us.
      - >-
        New nuclear plants take so long to build that they will arrive too late to help the climate.
        Money sunk into nuclear power is taken away from climate measures that would work faster and better.
        A hotter climate makes nuclear reactors unreliable, because the rivers that cool them run low and warm in summer.
        Politicians use distant nuclear promises as an excuse to postpone the climate action we need right now.
        The next siren test is on the first Wednesday of November.
  - title: "Fear is a poor energy policy"
    paragraphs:
      - >-
        What do you picture when you hear the word reactor?
        Serious nuclear accidents are extremely rare, whereas the fossil fuels that reactors replace kill people every single day.
        Engineers have learned from past accidents, and today's nuclear plants are far stronger as a result.
        Rejecting nuclear power over accidents in obsolete reactors is as foolish as refusing to fly because early airships burned.
        Thick containment buildings ensure that accidents at modern nuclear stations do little harm beyond the fence.
      - >-
        Heat from nuclear reactors could eliminate emissions from factories that have no other practical way to stop burning gas.
        Electric cars cut emissions most effectively when they charge overnight on clean, dependable nuclear power.
        Every year that a nuclear station keeps running spares the atmosphere the emissions of several coal plants.
        Pairing nuclear energy with renewables is the surest route to a grid with no emissions and no blackouts.
      - >-
        Building one nuclear design many times over brings the cost down and makes reactors an excellent public investment.
        Dry casks have held nuclear waste securely for decades, proving that the problem is entirely manageable.
        A national nuclear programme would revive manufacturing jobs in the forges and machine shops that supply it.
        Nuclear energy lets us defend the climate without covering forests and farmland in generating equipment.
  - title: "Not as clean as the brochure"
    paragraphs:
      - >-
        The developer's brochure runs to twelve pages and has a meadow on the cover.
        Nuclear power is hardly clean once you count the emissions from mining, milling and enriching its uranium.
        While we wait decades for nuclear plants to open, coal stations keep running and emissions keep piling up.
        Each dollar spent on nuclear reactors prevents fewer emissions than the same dollar spent on wind turbines.
        The mountains of concrete and steel in a nuclear station cause heavy emissions long before it lights a single bulb.
      - >-
        No community wants nuclear waste, so it ends up forced on poor and remote people who cannot fight back.
        Hauling nuclear waste along public roads and railways exposes every town on the route to needless danger.
        After generations of broken promises about waste disposal, the nuclear industry has forfeited its right to expand.
        Reprocessing nuclear fuel only makes matters worse by creating liquid waste and plutonium that could end up in weapons.
      - >-
        Dismantling a nuclear plant carries a staggering cost that its owners routinely pass on to the taxpayer.
        Other technologies get cheaper with experience, yet the cost of nuclear construction just keeps on rising.
        Small nuclear reactors are a bad bet because they lose economies of scale and raise the cost of each unit generated.
        Guaranteed tariffs for nuclear operators lock consumers into an inflated cost of electricity for half a lifetime.
  - title: "A shift engineer answers your questions"
    paragraphs:
      - >-
        Readers sent in questions during March, and I have sorted them into three groups.
        Nuclear plants achieve outstanding safety by stacking independent barriers so that no single failure can hurt the public.
        Any worker at a nuclear station can halt a task over safety, a culture that makes these plants admirably dependable.
        Decades of uneventful service aboard submarines demonstrate the safety of nuclear reactors even for people sleeping beside them.
        New fuels that withstand extreme heat make the safety case for nuclear power stronger than it has ever been.
      - >-
        Nuclear crews rehearse for accidents so thoroughly that faults are caught and fixed long before they become dangerous.
        Far fewer workers die in accidents when electricity comes from nuclear plants instead of coal mines and gas fields.
        Even counting its worst accidents, nuclear energy has saved many more lives than it has ever taken.
        Advanced nuclear designs shut themselves down when they overheat, removing the cause of the accidents people fear most.
      - >-
        The nuclear industry deserves credit for setting aside money in advance to look after all of its own waste.
        Solid, compact and steadily losing its radioactivity, nuclear waste is easier to handle than the ash heaps coal leaves behind.
        Apprenticeships at nuclear sites open the door to lifelong jobs for young people without a university degree.
        Putting nuclear reactors on retired coal sites rescues the jobs of workers who already know turbines and boilers.
  - title: "Op-ed: our coast is the wrong place for this"
    paragraphs:
      - >-
        The proposed site lies between the ferry terminal and the salt marsh.
        Evacuation plans for nuclear plants offer only an illusion of safety when everyone must flee along one narrow road.
        Earthquakes and floods can knock out every nuclear safety system at once, however many backups the designers install.
        Forged inspection records and faulty parts show that nuclear safety is much weaker in practice than on paper.
        Sabotage and drone attacks make each nuclear station a standing threat to the safety of its neighbours.
      - >-
        Fishermen and farmers lose everything after nuclear accidents, because nobody will buy food from a contaminated coast.
        Cleaning up after nuclear accidents takes generations and drains money that should have gone to hospitals and schools.
        As long as tired human beings operate nuclear reactors, mistakes will be made and terrible accidents will follow.
        Fallout from nuclear accidents ignores borders and harms people who never had a say in building the plant.
      - >-
        Rising seas and fiercer storms make coastal nuclear plants a dangerous liability in a changing climate.
        Subsidising nuclear power kills jobs in the renewable firms that have to compete without such favours.
        Whenever a large nuclear unit breaks down, fossil backup plants fire up and emissions soar for months.
        Calling nuclear energy a climate solution merely swaps one environmental burden for another that lasts even longer.
  - title: "An environmentalist's case for the atom"
    paragraphs:
      - >-
        Our walking group spent most of Sunday's hike discussing electricity.
        Growing nations need nuclear power if they are to lift living standards without wrecking the climate.
        A nuclear plant built today will still be serving the climate when our grandchildren are running the country.
        Betting the climate on batteries that do not yet exist is foolish when nuclear reactors already do the job.
        Because nuclear stations work in nearly any weather, they keep the lights on as the climate grows more erratic.
      - >-
        Hydrogen made with nuclear electricity could remove the stubborn emissions that come from steel and fertiliser production.
        Cities that pipe nuclear heat into their homes can slash winter emissions without replacing every boiler with new machinery.
        Data centres need constant power, and nuclear energy can supply it without adding to our emissions.
        Spread over a working life of sixty years, the cost of a nuclear station is a real bargain.
      - >-
        Count the cost of illness from dirty air, and nuclear power comes out much cheaper than coal.
        Each nuclear plant supports a wide ring of jobs in the shops, clinics and workshops around it.
        Operators around the world share every lesson they learn, which is why nuclear accidents have become so unlikely.
        No other power source guards its neighbours' safety with monitoring as careful and constant as that of nuclear energy.
  - title: "Letter: there are better ways to spend the money"
    paragraphs:
      - >-
        The council will take written submissions until the end of the month.
        A town that depends on nuclear jobs faces ruin on the day its only reactor is switched off.
        Tourism jobs disappear when a nuclear complex looms over the beach that visitors used to come for.
        Promises of nuclear jobs are a cruel sales pitch, since so many announced reactors are never actually finished.
      - >-
        As rich uranium ores run out, nuclear fuel will take more energy to extract and cause ever higher emissions.
        Inflexible nuclear plants crowd wind and solar off the grid, slowing the very cuts in emissions they promise.
        Simple efficiency measures would lower emissions this year, which makes a decades-long nuclear project a poor choice.
      - >-
        Most countries lack the money and expertise for nuclear power, so it can never solve a global climate problem.
        The climate needs tools that can be installed in months, and nuclear construction has repeatedly failed that test.
        Pools crammed with nuclear waste could catch fire if their cooling ever failed during a long blackout.
        Survivors of nuclear accidents live with grief and anxiety that no amount of electricity could ever justify.
        Copies of the planning documents are available at the library.
comments:
  - subreddit: energy
    body: |-
      I work in grid planning, mostly on winter forecasts. Nuclear is the best tool we have for cutting emissions on freezing nights when demand peaks. Without nuclear plants, the cost of keeping everyone warm through a calm January would be painfully high.
  - subreddit: energy
    body: |-
      &gt; It will pay for itself eventually.

      Interest piles up during every year of delay, pushing the cost of nuclear power beyond all reason. Meanwhile the nuclear budget starves the cheap projects that could be bringing emissions down already.
  - subreddit: environment
    body: |-
      Campaigning against nuclear power has done real damage to the climate by keeping coal in business. I would much rather live beside sealed nuclear waste than breathe what comes out of a smokestack. Nuclear accidents make frightening television, but the actual record shows this is among the least deadly ways to generate power.
  - subreddit: environment
    body: |-
      We cannot even write a warning sign that will outlast nuclear waste, so we should stop producing it. Uranium mining scars the land and pumps out diesel emissions that nuclear advertising conveniently leaves out. Nuclear lobbyists hijack climate funds to prop up a technology that cannot compete on its own.
  - subreddit: energy
    body: |-
      [deleted]
  - subreddit: changemyview
    body: |-
      &gt; Nobody actually wants one of these next door.

      Towns that already host nuclear plants often ask for more, because the jobs are excellent and they last. Living near a nuclear station teaches you that its safety standards put every other local industry to shame.
  - subreddit: changemyview
    body: |-
      Here is where I get stuck. The more nuclear reactors we build, the more chances we create for accidents that cannot be undone. A technology like nuclear power, which demands perfect safety forever, does not belong in imperfect human hands.
  - subreddit: science
    body: |-
      There is a diagram of the fuel cycle [on this page](https://example.org/fuel-cycle). Fast reactors can burn old nuclear waste as fuel, turning a supposed drawback into centuries of useful energy. Since fission burns nothing, nuclear power avoids the sulphur and soot emissions that make city air so harmful.
  - subreddit: politics
    body: |-
      My county went through all this when I was at school. The nuclear developer promised us lasting jobs and left behind nothing except debt and a fenced-off field. Pensioners should not have to shoulder the runaway cost of a nuclear gamble on their monthly bills.
  - subreddit: energy
    body: |-
      Saw this in a letter and it stuck with me. Because a reactor cannot be shipped overseas, nuclear investment creates jobs that stay in the community. The upfront cost of nuclear is worth paying for decades of freedom from imported gas.
  - subreddit: environment
    body: |-
      One line from that column sums it up. Nuclear waste stays dangerous for thousands of years, far longer than any government can promise to guard it. Stretching nuclear plants past their design life trades our safety for a few more years of revenue.
  - subreddit: science
    body: |-
      Natural uranium deposits have stayed put for ages, which is good evidence that buried nuclear waste will harm nobody. Digital monitoring spots tiny flaws early, giving nuclear plants a level of safety earlier engineers could only envy. Dam failures and gas explosions have claimed far more lives than accidents involving nuclear power, so reactors are the sensible choice.
  - subreddit: politics
    body: |-
      Officials have concealed nuclear accidents before, and I see no reason to trust them with another reactor. Every new nuclear plant turns its host town into an indefinite waste dump without anyone's consent. Staff cuts at struggling nuclear companies wear away the safety margins that keep the rest of us alive.
  - subreddit: politics
    body: |-
      [removed]
  - subreddit: AskEngineers
    body: |-
      Does anyone know how long a refuelling outage usually lasts? Regular maintenance at nuclear plants brings a welcome stream of union jobs to places that badly need them. Factory-built nuclear modules promise to cut construction cost and put clean power within reach of smaller cities.
  - subreddit: AskEngineers
    body: |-
      &gt; The new designs have solved all of that.

      Untested nuclear designs bring fresh ways to fail, and we will only discover them through accidents. Exotic nuclear reactors also produce awkward new kinds of waste that no existing facility can accept.
  - subreddit: climate
    body: |-
      **Look at the whole year, not one sunny afternoon.** Grids with plenty of nuclear power keep their emissions low in every season and at every hour. Keeping existing nuclear plants open is about the easiest climate victory any government could ask for.
  - subreddit: climate
    body: |-
      Droughts brought on by climate change will force thirsty nuclear plants offline exactly when we need power most. Nuclear power does next to nothing about emissions from farming and aviation, yet it devours the budget meant for all of them. Rooftop solar spreads jobs across every town, while nuclear hoards a handful behind one security fence.
  - subreddit: changemyview
    body: |-
      Most so-called nuclear accidents injure nobody, precisely because the layers of protection work as they were designed to. Strict international oversight gives nuclear power a reassuring degree of safety that oil and gas have never offered.
  - subreddit: economics
    body: |-
      Add the cost of armed guards, insurance and cleanup, and nuclear becomes the worst deal on the market. Expensive nuclear electricity drives factories abroad and takes their jobs along with them.
  - subreddit: economics
    body: |-
      Steady nuclear electricity attracts heavy industry, and with it come the jobs that hold a region together. Nuclear power makes climate policy popular because it asks nobody to give up a reliable supply.
  - subreddit: energy
    body: |-
      Liability caps let nuclear owners keep the profits while the public pays for their accidents. Secrecy around nuclear sites makes it impossible for neighbours to check the safety claims they are told to believe.
  - subreddit: environment
    body: |-
      The talk at our library has moved to Thursday evening. Nuclear fuel is so dense in energy that a lifetime of electricity leaves each person only a handful of waste. Fear of accidents has closed perfectly good nuclear plants, and the coal burned instead has done far greater harm.
  - subreddit: climate
    body: |-
      Is there a recording of last night's hearing? Utilities dangle future nuclear plants so they can keep their gas turbines and their emissions for another twenty years. Tying our climate plan to one giant nuclear project means a single delay can sink the entire effort.
